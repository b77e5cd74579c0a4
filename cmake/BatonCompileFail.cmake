include_guard(GLOBAL)

# Declares tests that misuse does not compile:
#
#   baton_add_compile_fail_test(Suite SOURCE misuse.cpp LIBRARIES baton::tensor
#     CASES COPIES_A_MUT "deleted"  WRITES_A_FROZEN "read-only|const")
#
# Each case is a macro and a regular expression. Suite.<macro> defines the macro, and passes if the
# compiler reports an error that matches, under GCC and Clang alike. Suite.CONTROL defines none, and
# passes if the source compiles.
function(baton_add_compile_fail_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE" "LIBRARIES;CASES")
  cmake_path(ABSOLUTE_PATH arg_SOURCE)

  # Never built: it only gathers the libraries' include folders and definitions.
  set(target compile_fail_${name})
  add_library(${target} OBJECT EXCLUDE_FROM_ALL "${arg_SOURCE}")
  baton_configure(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")

  # With no source lines in the output, only the compiler's own words can match.
  set(no_source_lines -fno-caret-diagnostics)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(no_source_lines -fno-diagnostics-show-caret)
  endif()
  set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only -w ${no_source_lines}
    "-I$<JOIN:${folders},$<SEMICOLON>-I>"
    "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},$<SEMICOLON>-D>>"
    "${arg_SOURCE}")

  add_test(NAME ${name}.CONTROL COMMAND ${compile} COMMAND_EXPAND_LISTS)
  set_tests_properties(${name}.CONTROL PROPERTIES LABELS source)
  # The control has shown that the source's own includes are enough.
  if(BATON_PRECOMPILED AND arg_LIBRARIES MATCHES "baton::(actors|baton)")
    set(all_folders "$<TARGET_PROPERTY:baton,INTERFACE_INCLUDE_DIRECTORIES>")
    list(APPEND compile "-I$<JOIN:${all_folders},$<SEMICOLON>-I>"
      ${BATON_PRECOMPILED_FLAGS} -include "${BATON_PRECOMPILED}/precompiled_baton.hpp")
  endif()
  while(arg_CASES)
    list(POP_FRONT arg_CASES macro diagnostic)
    add_test(NAME ${name}.${macro} COMMAND ${compile} -D${macro} COMMAND_EXPAND_LISTS)
    set_tests_properties(${name}.${macro} PROPERTIES
      LABELS source ENVIRONMENT LC_ALL=C PASS_REGULAR_EXPRESSION "error: .*(${diagnostic})")
  endwhile()
endfunction()
