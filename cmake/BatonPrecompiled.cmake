include_guard(GLOBAL)

# Headers that GCC parses once for many small programs. CMake's own support is not used: it marks
# them as system headers, which silences their warnings, and ccache then caches nothing.
#
# Only a unity build has them. The soak builds file by file, and so finds a missing include.
if(BATON_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT BATON_SANITIZE)
  set(BATON_PRECOMPILED "${PROJECT_BINARY_DIR}/precompiled")
  # GCC uses one only where the same macros are predefined, and -Wpedantic changes one of those.
  set(BATON_PRECOMPILED_FLAGS -Wpedantic -DGTEST_HAS_PTHREAD=1)
endif()

# baton_precompile(name HEADERS baton/baton.hpp LIBRARIES baton::baton)
function(baton_precompile name)
  if(NOT BATON_PRECOMPILED)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES")
  set(header "${BATON_PRECOMPILED}/${name}.hpp")
  list(TRANSFORM arg_HEADERS REPLACE "(.+)" "#include <\\1>\n")
  string(JOIN "" text ${arg_HEADERS})
  file(CONFIGURE OUTPUT "${header}" CONTENT "${text}" @ONLY)

  # It only gathers the flags that the programs will have.
  set(flags flags_of_${name})
  add_library(${flags} INTERFACE)
  target_link_libraries(${flags} INTERFACE ${arg_LIBRARIES})
  set(folders "$<TARGET_PROPERTY:${flags},INTERFACE_INCLUDE_DIRECTORIES>")
  separate_arguments(common NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
  add_custom_command(OUTPUT "${header}.gch" DEPENDS "${header}" DEPFILE "${header}.d"
    COMMAND "${CMAKE_CXX_COMPILER}" ${common} -std=c++20 -O0 ${BATON_PRECOMPILED_FLAGS}
            "$<$<BOOL:${BATON_CRASH_POINTS}>:-DBATON_CRASH_POINTS>" "-I$<JOIN:${folders},;-I>"
            -MD -MF "${header}.d" -MT "${header}.gch" -x c++-header "${header}" -o "${header}.gch"
    COMMENT "Precompiling ${name}.hpp" COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${header}.gch")
endfunction()

# GCC parses the header as usual for a target whose flags do not suit the precompiled one.
function(baton_use_precompiled target name)
  if(BATON_PRECOMPILED)
    add_dependencies(${target} ${name})
    target_include_directories(${target} PRIVATE "${BATON_PRECOMPILED}")
    # Without -MD, which a compilation database leaves out, -fpch-deps crashes GCC 12.
    target_compile_options(${target} PRIVATE "SHELL:-include ${name}.hpp" -fpch-deps -MD)
  endif()
endfunction()
