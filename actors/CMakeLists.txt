find_package(CAF 0.17.6...<0.18 REQUIRED)

baton_add_library(actors
  src/actor.cpp
  src/actor_plans.cpp
  src/birth.cpp
  src/child.cpp
  src/connection_in.cpp
  src/connection_out.cpp
  src/context.cpp
  src/core.cpp
  src/dedicated_threads.cpp
  src/down.cpp
  src/forwarder.cpp
  src/host.cpp
  src/janitor.cpp
  src/mailbox.cpp
  src/node.cpp
  src/outbox.cpp
  src/poller.cpp
  src/presence.cpp
  src/protocol.cpp
  src/proxy.cpp
  src/registry.cpp
  src/remotes.cpp
  src/remotes_loss.cpp
  src/reply_slot.cpp
  src/scheduler.cpp
  src/sending.cpp
  src/service.cpp
  src/spawn_process.cpp
  src/spin.cpp
  src/target.cpp
  src/timers.cpp
  src/wire_envelope.cpp)
target_link_libraries(baton_actors
  PUBLIC baton::transport
  PRIVATE CAF::core "$<BUILD_INTERFACE:baton_schema>")

file(GLOB features CONFIGURE_DEPENDS src/*/sources.cmake)
foreach(feature IN LISTS features)
  include("${feature}")
endforeach()
