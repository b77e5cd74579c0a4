cmake_minimum_required(VERSION 3.25)
project(baton VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Actors whose messages own tensors")

option(BATON_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BATON_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(BATON_BUILD_BENCH "Build the benchmarks, which need iceoryx" OFF)
option(BATON_WERROR "Treat warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(BatonTargets)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)

add_subdirectory(tensor)

if(BATON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
