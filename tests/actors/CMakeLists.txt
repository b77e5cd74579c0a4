baton_add_test(actors
  SOURCES
    actor_pool_test.cpp
    asking_test.cpp
    cable.cpp
    cancelling_test.cpp
    deadlines_test.cpp
    embedding_test.cpp
    ending_test.cpp
    event_loops_test.cpp
    far_host.cpp
    future_arguments_test.cpp
    hangs_test.cpp
    hosts_test.cpp
    lifetime_test.cpp
    mailbox_test.cpp
    main.cpp
    placement_test.cpp
    process_test.cpp
    poll_budget_test.cpp
    sharing_test.cpp
    strangers_test.cpp
    streams_test.cpp
    tracing_test.cpp
    waking_test.cpp
  LIBRARIES baton_test_support baton_schema
  PROPERTIES LABELS concurrency)

include(BatonCompileFail)
baton_add_compile_fail_test(ActorMisuse SOURCE misuse.cpp LIBRARIES baton::baton
  CASES
    TELL_UNACCEPTED "does not accept this message"
    CONTEXT_TELL_UNACCEPTED "does not accept this message"
    INTERFACE_WITH_ANOTHER_REPLY "Implements|conversion from"
    INTERFACE_WITHOUT_THE_MESSAGE "does not accept this message"
    ASK_OF_A_GENERATOR "returns a Generator: use stream"
    MISSING_HANDLER "has no handle")
