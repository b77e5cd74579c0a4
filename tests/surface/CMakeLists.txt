# A program that uses all of the public C++ API, and only that.
set(sources
  actor_pools.cpp
  actors.cpp
  channels.cpp
  concurrency.cpp
  event_loops.cpp
  files.cpp
  future_arguments.cpp
  gpu.cpp
  main.cpp
  messages.cpp
  patterns.cpp
  pipelines.cpp
  placement.cpp
  streams.cpp
  supervision.cpp
  tensors.cpp
  test_kit.cpp
  vocabulary.cpp)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/actors/include/*.hpp" "${PROJECT_SOURCE_DIR}/gpu/include/*.hpp"
  "${PROJECT_SOURCE_DIR}/patterns/include/*.hpp" "${PROJECT_SOURCE_DIR}/serialization/include/*.hpp"
  "${PROJECT_SOURCE_DIR}/tensor/include/*.hpp" "${PROJECT_SOURCE_DIR}/testing/include/*.hpp")
list(FILTER headers EXCLUDE REGEX /detail/)

set(not_compiled "")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(FILTER headers EXCLUDE REGEX "/task.hpp$")
  set(not_compiled --not-compiled task.hpp)
else()
  list(APPEND sources tasks.cpp)
endif()

baton_add_test(surface SOURCES ${sources} LIBRARIES baton::baton baton::testing
  PROPERTIES ENVIRONMENT_MODIFICATION "${BATON_ON_SIMULATOR}")
add_dependencies(surface_test baton_gpu_simulator)

find_package(Python COMPONENTS Interpreter)
if(Python_FOUND)
  add_test(NAME Surface.UsesEveryPublicName
           COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/unused_names.py"
                   --nm "${CMAKE_NM}" ${not_compiled} "$<TARGET_OBJECTS:surface_test>"
           COMMAND_EXPAND_LISTS)
  set_tests_properties(Surface.UsesEveryPublicName PROPERTIES LABELS source)
endif()

# Compiles each public header alone. A unity build does so only if this target is named.
set(includers "")
foreach(header IN LISTS headers)
  string(REGEX REPLACE ".*/include/" "" header "${header}")
  file(CONFIGURE OUTPUT "${header}.cpp" CONTENT "#include <@header@>\n" @ONLY)
  list(APPEND includers "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
endforeach()
add_library(baton_headers_alone OBJECT ${includers})
baton_configure(baton_headers_alone)
target_link_libraries(baton_headers_alone PRIVATE baton::baton baton::testing)
set_target_properties(baton_headers_alone PROPERTIES UNITY_BUILD OFF)
if(BATON_UNITY)
  set_target_properties(baton_headers_alone PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
