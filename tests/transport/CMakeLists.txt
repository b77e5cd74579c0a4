baton_add_test(transport
  SOURCES light_mutex_test.cpp allocator_test.cpp claims_test.cpp journal_test.cpp ledger_test.cpp
    cpu_limits_test.cpp prefaulter_test.cpp ring_test.cpp
  LIBRARIES baton::transport rapidcheck baton_test_process GTest::gtest_main
  PROPERTIES LABELS concurrency)
