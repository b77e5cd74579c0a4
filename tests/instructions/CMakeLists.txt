# The recorded counts are those of one build: the preset `test`, with Debian 12's GCC on x86-64.
set(this_build "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR}")
string(APPEND this_build " ${CMAKE_CXX_FLAGS}${CMAKE_BUILD_TYPE}${BATON_SANITIZE}")
if(NOT (this_build MATCHES "^GNU 12[.0-9]* x86_64 -O1$" AND BATON_UNITY AND BATON_CRASH_POINTS))
  return()
endif()

if(NOT TARGET counted_trips)
  add_subdirectory("${PROJECT_SOURCE_DIR}/bench/callgrind" callgrind)
endif()
add_test(NAME Instructions.RoundTripHasNotRisenByATenth
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" $<TARGET_FILE:counted_trips>)
