add_library(survival_support OBJECT holdings.cpp)
baton_configure(survival_support)
target_link_libraries(survival_support PUBLIC baton_test_support)

if(BATON_CRASH_POINTS)
  add_library(crash_cases OBJECT crash_test.cpp role.cpp)
  baton_configure(crash_cases)
  target_compile_options(crash_cases PRIVATE -O0)
  target_link_libraries(crash_cases PUBLIC baton_test_support)
  baton_add_test(crash LIBRARIES crash_cases survival_support)
  baton_add_gpu_test(gpu_crash SOURCES on_gpu.cpp LIBRARIES crash_cases survival_support PREFIX Gpu)
endif()
baton_add_test(chaos SOURCES chaos_test.cpp juggler.cpp LIBRARIES survival_support)
baton_add_test(limits
  SOURCES descriptors_test.cpp fork_test.cpp keeper.cpp limits_test.cpp memory_test.cpp
    remains_test.cpp
  LIBRARIES survival_support)

# The soak sends it 100 million messages, and builds file by file.
if(NOT BATON_UNITY)
  target_compile_options(chaos_test PRIVATE -O1)
endif()

if(BATON_CRASH_POINTS AND NOT BATON_SANITIZE)
  set(unprivileged "${CMAKE_CURRENT_SOURCE_DIR}/unprivileged.sh")
  # One after another, for the kernel counts descriptors in flight for each user.
  add_test(NAME Unprivileged.SurvivesLimitsKillsAndForks COMMAND "${unprivileged}"
    $<TARGET_FILE:limits_test> "Limits.Held*:Limits.Hundreds*:Limits.Past*:*DevShm:Remains.*:Fork.*:ManyDead*"
    $<TARGET_FILE:crash_test> "Crash.*")
  add_test(NAME Unprivileged.MeetsAcrossNamespaces COMMAND "${CMAKE_COMMAND}" -E env
    BATON_NEEDS=$<TARGET_FILE:discovery_program> "${unprivileged}"
    $<TARGET_FILE:discovery_test> "Callers.InSeparateNamespaces*:Callers.FindNoFile*")
  set_tests_properties(Unprivileged.SurvivesLimitsKillsAndForks Unprivileged.MeetsAcrossNamespaces
    PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: ")
endif()
