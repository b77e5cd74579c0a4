include(BatonCompileFail)

baton_add_test(message
  SOURCES compact_forms_test.cpp construct_test.cpp enum_test.cpp fields_test.cpp frame_test.cpp
          message_test.cpp round_trip_test.cpp wire_test.cpp
  LIBRARIES baton::serialization baton_schema rapidcheck GTest::gtest_main)

# A program of its own, because it replaces `operator new`.
# It counts allocations with an operator new of its own, which ThreadSanitizer does not allow.
if(NOT "thread" IN_LIST BATON_SANITIZE)
  baton_add_test(message_allocation
    SOURCES allocation_test.cpp
    LIBRARIES baton::serialization baton_schema GTest::gtest_main)
endif()

baton_add_compile_fail_test(MessageMisuse SOURCE misuse.cpp LIBRARIES baton::serialization CASES
  UNSUPPORTED_FIELD "This field's type cannot be sent"
  FIELDS_OUT_OF_ORDER "order in which they are declared"
  MISSING_FIELD "is missing from its BATON_MESSAGE"
  MISSING_BESIDE_A_MARK "is missing from its BATON_MESSAGE"
  MARK_WITHOUT_NAMES "is missing from its BATON_MESSAGE"
  MISSING_FROM_A_TEMPLATE "is missing from its BATON_MESSAGE"
  UNMARKED_PRIVATE_FIELD "stands for private fields")
