# The models do not depend on how the C++ is built.
if(BATON_SANITIZE)
  return()
endif()

function(baton_add_search name)
  add_test(NAME ${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/search.sh" ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS model)
endfunction()

# A test for each of SEARCHES, and for each rule that the files in RULES list.
function(baton_add_model suite)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SEARCHES;RULES")
  foreach(search IN LISTS arg_SEARCHES)
    baton_add_search(${suite}.Holds/${search} ${search})
  endforeach()

  set(rule_line "^#define ([a-z_]+) +[0-9]+ +/\\* ([a-z_]+): ([a-z_]+) \\*/$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arg_RULES})
  foreach(file IN LISTS arg_RULES)
    file(STRINGS ${file} rules REGEX "${rule_line}")
    foreach(rule IN LISTS rules)
      string(REGEX MATCH "${rule_line}" _ "${rule}")
      baton_add_search(${suite}.BreaksWithout/${CMAKE_MATCH_1}
        ${CMAKE_MATCH_2} ${CMAKE_MATCH_1} ${CMAKE_MATCH_3})
    endforeach()
  endforeach()
endfunction()

baton_add_model(LedgerModel
  SEARCHES relay reuse two_blocks back twin two_relays cycle shutdown claims claims_back
  RULES state.pml claims.pml)
baton_add_model(WakingModel
  SEARCHES waking_worker waking_caller waking_jobs waking_both waking_spurious waking_links
    waking_kill waking_alerts
  RULES waking_state.pml)
