#pragma once

#include "actors/src/mailbox/waits.hpp"
#include "baton/message.hpp"

namespace baton::detail {

/// One member of a cycle, and its wait for the next.
struct Hop {
  enum class Role : std::uint8_t { actor, thread, forwarder, channel };

  /// What a forwarder, or an actor that only its outbox holds up, does with its sender's mail.
  enum class Intake : std::uint8_t {
    none,          ///< It is in a handler, or has no part to play.
    unadmitted,    ///< It has not been let to take that mail.
    out_of_slack,  ///< Its outbox has grown too much.
    starved,       ///< It would take that mail, but has none.
    futile,        ///< No mail would help: it is stopping, or has a channel to read.
    flowing,       ///< It is taking that mail, so there is no deadlock.
  };

  ActorId id;
  std::string name;
  std::uint32_t pid = 0;
  Role role{};
  Intake intake{};
  /// False if the member before it awaits a reply that it has deferred, which may come regardless.
  bool is_needed = true;
  bool has_backlog = false;      ///< Of a forwarder.
  std::int64_t handler_age = 0;  ///< In nanoseconds, as is the next.

  std::int64_t wait_age = 0;
  std::uint64_t wait = 0;  ///< Its `ListedWait::id`, or zero if it only passes mail on.
  Wait::Kind kind = Wait::Kind::forward;
  bool leaves_host = false;
  bool lets_others_run = false;  ///< Only one of its coroutines waits.
};
BATON_MESSAGE_NAMED(Hop, "baton.Hop", id, name, pid, role, intake, is_needed, has_backlog,
                    handler_age, wait_age, wait, kind, leaves_host, lets_others_run)

/// Follows waits from mailbox to mailbox, as Chandy, Misra and Haas's probes do.
struct Probe {
  std::uint64_t id = 0;
  std::vector<Hop> path;
  /// Of the receivers that the first member has been sent and has not used. Only it knows of them.
  std::vector<ActorId> leases;
};
BATON_MESSAGE_NAMED(Probe, "baton.Probe", id, path, leases)

}  // namespace baton::detail
