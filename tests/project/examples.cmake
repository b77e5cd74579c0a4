# Every example in the documentation is a whole program, which must exit with 0.

# Writes the nth block of a page that is in `language` to <page>_<n>.<extension>, and lists those
# files in `out`.
function(baton_extract_examples page language extension out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  cmake_path(GET page STEM stem)
  file(READ "${page}" text)
  set(rest "\n${text}")
  set(files "")
  while(rest MATCHES "\n *```${language}\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "```" length)
    string(SUBSTRING "${rest}" 0 ${length} code)

    # So that errors give the page's line numbers.
    string(FIND "${text}" "${rest}" start REVERSE)
    string(SUBSTRING "${text}" 0 ${start} before)
    string(REGEX REPLACE "[^\n]" "" preamble "${before}")
    if(language STREQUAL "cpp")
      string(LENGTH "\n${preamble}" line)
      set(preamble "#line ${line} \"${page}\"\n")
    endif()

    list(LENGTH files count)
    math(EXPR number "${count} + 1")
    set(file "${CMAKE_CURRENT_BINARY_DIR}/${stem}_${number}.${extension}")
    file(CONFIGURE OUTPUT "${file}" CONTENT "@preamble@@code@" @ONLY)
    list(APPEND files "${file}")
  endwhile()
  set(${out} "${files}" PARENT_SCOPE)
endfunction()

function(baton_add_cpp_program name example)
  set(BATON_UNITY OFF)
  add_executable(docs_${name} "${example}")
  baton_configure(docs_${name})
  target_compile_options(docs_${name} PRIVATE -O0)
  target_link_libraries(docs_${name} PRIVATE baton::baton baton::testing)
  # Supplies `main` to an example that is a test.
  target_link_libraries(docs_${name} PRIVATE GTest::gtest_main)
  add_test(NAME Docs.ExampleRuns/${name} COMMAND docs_${name})
  if(name MATCHES "^gpu")
    add_dependencies(docs_${name} baton_gpu_simulator)
    set_tests_properties(Docs.ExampleRuns/${name} PROPERTIES
      ENVIRONMENT_MODIFICATION "${BATON_ON_SIMULATOR}")
    if(NOT BATON_NVCC)
      set_tests_properties(Docs.ExampleRuns/${name} PROPERTIES DISABLED TRUE)
    endif()
  endif()
endfunction()

function(baton_add_cpp_example example)
  # GCC's build runs them all, except for coroutine handlers, which GCC 12 cannot compile.
  file(STRINGS "${example}" has_coroutines REGEX "<baton/task.hpp>")
  if(BATON_SANITIZE AND NOT has_coroutines)
    return()
  endif()
  if(has_coroutines AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"
     AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    return()
  endif()

  cmake_path(GET example STEM name)
  baton_add_cpp_program(${name} "${example}")
  # Only where it is included anyway, so that an example which lacks an include still fails.
  file(STRINGS "${example}" includes_all REGEX "^ *#include <baton/baton.hpp>")
  if(includes_all)
    baton_use_precompiled(docs_${name} precompiled_baton)
  endif()
endfunction()

function(baton_add_python_example example)
  cmake_path(GET example STEM name)
  baton_add_python_test(Docs.PythonExampleRuns/${name} "${example}")
  set_tests_properties(Docs.PythonExampleRuns/${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION "No module named '(torch|paddle)'")
endfunction()

# The examples in the public headers' comments are fragments, and make one program together.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/actors/include/*.hpp"
  "${PROJECT_SOURCE_DIR}/gpu/include/*.hpp" "${PROJECT_SOURCE_DIR}/patterns/include/*.hpp"
  "${PROJECT_SOURCE_DIR}/serialization/include/*.hpp" "${PROJECT_SOURCE_DIR}/tensor/include/*.hpp"
  "${PROJECT_SOURCE_DIR}/testing/include/*.hpp")
list(FILTER headers EXCLUDE REGEX /detail/)
if(NOT BATON_SANITIZE)
  set(extract "${CMAKE_CURRENT_SOURCE_DIR}/header_examples.awk")
  add_custom_command(OUTPUT headers.cpp DEPENDS "${extract}" ${headers} VERBATIM
    COMMAND awk -f "${extract}" ${headers} > headers.cpp)
  baton_add_cpp_program(headers "${CMAKE_CURRENT_BINARY_DIR}/headers.cpp")
endif()

file(GLOB pages CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  baton_extract_examples("${page}" cpp cpp examples)
  foreach(example IN LISTS examples)
    baton_add_cpp_example("${example}")
  endforeach()

  if(TARGET baton_python AND NOT BATON_SANITIZE)
    baton_extract_examples("${page}" python py examples)
    foreach(example IN LISTS examples)
      baton_add_python_example("${example}")
    endforeach()
  endif()
endforeach()
