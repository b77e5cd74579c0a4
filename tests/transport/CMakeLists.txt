baton_add_test(transport
  SOURCES allocator_test.cpp journal_test.cpp ledger_test.cpp ring_test.cpp ../survival/process.cpp
  LIBRARIES baton::transport rapidcheck GTest::gtest_main)
