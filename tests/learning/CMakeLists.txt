add_library(learning_cast STATIC cast.cpp)
baton_configure(learning_cast)
target_compile_options(learning_cast PRIVATE -O0)
target_link_libraries(learning_cast PUBLIC baton_test_support GTest::gmock)

baton_add_test(learning SOURCES main.cpp replay_files_test.cpp replay_test.cpp weights_test.cpp LIBRARIES learning_cast)
target_compile_definitions(learning_test PRIVATE
  BATON_REPLAY_FILES="${CMAKE_CURRENT_SOURCE_DIR}/replay_files")
baton_add_gpu_test(gpu_learning SOURCES gpu_test.cpp LIBRARIES learning_cast)

if(TARGET baton_cartpole)
  # The example must end with `status`, having printed something that matches `pattern`.
  function(add_cartpole_test name status pattern)
    add_test(NAME Cartpole.${name}
             COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/expect.sh" ${status} "${pattern}"
                     "$<TARGET_FILE:baton_cartpole>" --seed 1 ${ARGN})
  endfunction()
  set(solved "last 100: 4[789].*reached 475")
  add_cartpole_test(ReachesTheGoal 0 "${solved}.*restarts: 0")
  add_cartpole_test(ReachesTheGoalThoughWorkersAreKilled 0 "${solved}" --chaos)
  add_cartpole_test(RestartsItsOnlyWorker 0 "${solved}.*restarts: [1-9]" --chaos --workers=1)
  add_cartpole_test(FailsIfTimeIsUp 1 "did not reach 475" --seconds=0)
endif()
