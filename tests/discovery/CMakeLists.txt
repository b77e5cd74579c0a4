add_executable(discovery_program program.cpp)
baton_configure(discovery_program)
target_link_libraries(discovery_program PRIVATE baton::baton)

baton_add_test(discovery SOURCES callers_test.cpp lookup_test.cpp LIBRARIES baton_test_support)
add_dependencies(discovery_test discovery_program)
target_compile_definitions(discovery_test PRIVATE
  "BATON_OTHER_PROGRAM=\"$<TARGET_FILE:discovery_program>\"")
