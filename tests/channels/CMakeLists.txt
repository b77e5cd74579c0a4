include(BatonCompileFail)

baton_add_test(channels
  SOURCES channel_test.cpp cut_off_test.cpp fan_out_test.cpp work_queue_test.cpp worker.cpp
  LIBRARIES baton::testing baton_test_support
  PROPERTIES LABELS concurrency)

baton_add_compile_fail_test(ChannelMisuse SOURCE misuse.cpp LIBRARIES baton::actors CASES
  COPY_A_RECEIVER "deleted (function|copy constructor)"
  WATCH_A_MUT "Every receiver gets the message"
  BROADCAST_A_RECEIVER "Every receiver gets the message")
