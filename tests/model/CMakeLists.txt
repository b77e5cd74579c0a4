# The model does not depend on how the C++ is built.
if(BATON_SANITIZE)
  return()
endif()

function(baton_add_search name)
  add_test(NAME LedgerModel.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/search.sh" ${ARGN})
  set_tests_properties(LedgerModel.${name} PROPERTIES LABELS model)
endfunction()

foreach(search IN ITEMS relay reuse two_blocks back twin two_relays cycle shutdown
    claims claims_back)
  baton_add_search(Holds/${search} ${search})
endforeach()

set(rule_line "^#define ([a-z_]+) +[0-9]+ +/\\* ([a-z_]+): ([a-z_]+) \\*/$")
file(STRINGS state.pml rules REGEX "${rule_line}")
file(STRINGS claims.pml claim_rules REGEX "${rule_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS state.pml claims.pml)
foreach(rule IN LISTS rules claim_rules)
  string(REGEX MATCH "${rule_line}" _ "${rule}")
  baton_add_search(BreaksWithout/${CMAKE_MATCH_1} ${CMAKE_MATCH_2} ${CMAKE_MATCH_1} ${CMAKE_MATCH_3})
endforeach()
