add_library(fuzz_targets STATIC
  bridge_target.cpp bytes_targets.cpp peer_targets.cpp replay_target.cpp rogue.cpp)
baton_configure(fuzz_targets)
target_compile_definitions(fuzz_targets PRIVATE
  BATON_REPLAY_FILES="${PROJECT_SOURCE_DIR}/tests/learning/replay_files")
target_link_libraries(fuzz_targets PUBLIC baton::baton baton_schema)

baton_add_test(fuzz SOURCES fuzz_test.cpp LIBRARIES fuzz_targets baton_test_support)

if(NOT BATON_BUILD_FUZZERS)
  return()
endif()

# One program serves every parser, which saves a link for each.
add_executable(fuzzer fuzzer.cpp)
baton_configure(fuzzer)
target_compile_options(fuzz_targets PRIVATE -fsanitize=fuzzer-no-link)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
add_custom_target(fuzzers DEPENDS fuzzer)

foreach(target IN ITEMS
    child_config bridge export frame journal packet payload replay_file safetensors snapshot ticket)
  add_test(NAME fuzz.${target}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run.sh" "$<TARGET_FILE:fuzzer>" ${target})
  set_tests_properties(fuzz.${target} PROPERTIES LABELS fuzz)
endforeach()
