add_executable(second_build second_build.cpp)
baton_configure(second_build)
target_compile_options(second_build PRIVATE -O0)
target_compile_definitions(second_build PRIVATE SECOND_BUILD)
target_link_libraries(second_build PRIVATE baton::baton)

baton_add_test(builds SOURCES builds_test.cpp LIBRARIES baton_test_support)
add_dependencies(builds_test second_build)
target_compile_definitions(builds_test PRIVATE
  "BATON_SECOND_BUILD=\"$<TARGET_FILE:second_build>\"")
