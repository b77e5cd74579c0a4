find_package(rapidcheck REQUIRED)
include(GoogleTest)
include(BatonPrecompiled)

baton_precompile(precompiled_baton HEADERS baton/baton.hpp LIBRARIES baton::baton)
baton_precompile(precompiled_testing HEADERS gmock/gmock.h baton/testing.hpp
  LIBRARIES baton::testing GTest::gmock)

# The default for every test. Unlike a TIMEOUT property, it gives way to `ctest --timeout`.
file(WRITE "${PROJECT_BINARY_DIR}/CTestConfiguration.ini" "TimeOut: 120\n")

# The programs whose tests have the label `concurrency`, which `./dev races` runs.
add_custom_target(concurrency_tests)

# Declares the test program <name>_test: baton_add_test(name SOURCES ... LIBRARIES ...).
# PREFIX goes before the names of its tests, where another program has the same ones.
function(baton_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX" "SOURCES;LIBRARIES;PROPERTIES")
  add_executable(${name}_test ${arg_SOURCES})
  baton_configure(${name}_test)
  target_compile_options(${name}_test PRIVATE -O0)  # Compiling a test takes longer than running it.
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock)
  if(arg_SOURCES AND arg_LIBRARIES MATCHES "_support|learning_cast")  # Tests that start nodes.
    baton_use_precompiled(${name}_test precompiled_testing)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST TEST_PREFIX "${arg_PREFIX}"
                       PROPERTIES ${arg_PROPERTIES})
  if("concurrency" IN_LIST arg_PROPERTIES)
    add_dependencies(concurrency_tests ${name}_test)
  endif()
endfunction()

# A test whose ENVIRONMENT_MODIFICATION is this finds the simulated driver in place of NVIDIA's. Its
# program has to depend on baton_gpu_simulator.
set(BATON_ON_SIMULATOR "LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/gpu_simulator")

# As baton_add_test, for tests that run on the simulated driver here, and on hardware in the GPU
# bundle.
function(baton_add_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX" "SOURCES;LIBRARIES")
  baton_add_test(${name} SOURCES ${arg_SOURCES} LIBRARIES baton_gpu_support ${arg_LIBRARIES}
                 PREFIX "${arg_PREFIX}"
                 PROPERTIES LABELS gpu ENVIRONMENT_MODIFICATION "${BATON_ON_SIMULATOR}")
  add_dependencies(${name}_test baton_gpu_simulator)
  set_property(GLOBAL APPEND PROPERTY BATON_GPU_TESTS ${name}_test)
endfunction()

if(TARGET baton_python)
  include(python/interpreter.cmake)
endif()

file(GLOB suites CONFIGURE_DEPENDS "*/CMakeLists.txt")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(NOT name IN_LIST BATON_SKIPPED_SUITES)
    add_subdirectory("${folder}")
  endif()
endforeach()

# What `./dev gpu-bundle` takes from this build.
get_property(gpu_tests GLOBAL PROPERTY BATON_GPU_TESTS)
add_custom_target(gpu_bundle_programs DEPENDS gpu_experiments ${gpu_tests})
list(TRANSFORM gpu_tests REPLACE "(.+)" "$<TARGET_FILE:\\1>\n")
string(JOIN "" gpu_tests ${gpu_tests})
file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/gpu_tests.txt" CONTENT "${gpu_tests}")
