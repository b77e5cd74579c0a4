include(BatonCompileFail)

baton_add_test(supervisor
  SOURCES endurance_test.cpp main.cpp manual_clock_test.cpp monitoring_test.cpp restart_test.cpp
          supervisor_test.cpp
  LIBRARIES baton::testing baton_test_support
  PROPERTIES LABELS concurrency)

# Discovered tests exist only once CTest runs, so their properties are set by a script.
file(CONFIGURE OUTPUT exact_heap.cmake CONTENT [[
set_tests_properties(SupervisedProcess.AlwaysRejoinsAfterAKillAndCostsNothingMore
  PROPERTIES ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
]])
set_property(DIRECTORY APPEND PROPERTY
  TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/exact_heap.cmake")

set(misuses
  MOVE_ONLY_ARGUMENT "arguments again at each restart"
  HIDDEN_MOVE_ONLY_ARGUMENT "arguments again at each restart")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND misuses TASK_ON_OLD_GCC "needs Clang, or GCC 13")
else()
  baton_add_test(task SOURCES concurrent_tasks_test.cpp task_test.cpp
    LIBRARIES baton::testing baton_test_support)
endif()
baton_add_compile_fail_test(SupervisionMisuse SOURCE misuse.cpp LIBRARIES baton::actors
  CASES ${misuses})

if(TARGET baton_service)
  baton_add_test(service
    SOURCES service_test.cpp
    LIBRARIES baton::testing PkgConfig::httplib baton_test_process GTest::gtest_main)
  target_compile_definitions(service_test PRIVATE "BATON_SERVICE=\"$<TARGET_FILE:baton_service>\"")
  add_dependencies(service_test baton_service)
endif()
