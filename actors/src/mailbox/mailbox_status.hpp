#pragma once

#include <chrono>
#include <string>
#include <vector>
#include "baton/down.hpp"
#include "baton/message.hpp"

namespace baton::detail {

/// Three bits of a word. The union of these for all that an actor has sent to is a Bloom filter.
constexpr std::uint64_t filter_bits(ActorId id) noexcept {
  const std::uint64_t hash = (id.node ^ id.number) * 0x9E3779B97F4A7C15;
  const auto bit = [&](int shift) { return std::uint64_t{1} << ((hash >> shift) % 64); };
  return bit(58) | bit(52) | bit(46);
}

/// What a mailbox tells a wind-down's survey.
struct MailboxStatus {
  enum class Kind : std::uint8_t {
    plain = 0,  ///< It runs no user code: a channel's, for one.
    actor = 1,
    supervisor = 2,
    supervised = 3,  ///< What a ref to a supervised child points at.
    imported = 4,
  };
  enum class State : std::uint8_t {
    idle = 0,
    waiting = 1,  ///< It has work that only another can let go on.
    running = 2,
  };

  ActorId id;
  std::string name;
  Kind kind = Kind::plain;
  State state = State::idle;
  std::uint64_t activity = 0;  ///< Changes with all that happens to it.
  std::uint64_t taken = 0;
  std::uint64_t backlog = 0;  ///< Queued, in hand and in the outbox.
  std::chrono::nanoseconds in_handler_for{};
  std::vector<ActorId> awaits;  ///< What it waits for, or passes its mail on to.
  bool awaits_room = false;
  bool has_rechecked = true;
  bool expects_replies = false;  ///< For callbacks, or from another host.
  bool is_winding_down = false;
  bool is_in_stop_hook = false;
  bool is_server = false;     ///< See `ContextAccess::mark_as_server`.
  std::uint64_t sent_to = 0;  ///< See `filter_bits`.

  bool has_promises = false;
  bool lists_threads = false;  ///< See `Behavior::lists_threads`.
  bool is_answering = false;   ///< A timer or a thread may be about to keep one of its promises.
  bool is_cuttable = false;    ///< Though idle: it has callbacks or promises to give up.

  std::vector<std::uint64_t> holders;  ///< The other nodes that have a ref to it.
  std::uint64_t refs = 0;              ///< In its own node.
  std::uint64_t spawner = 0;           ///< The number of the actor that made it.
  std::uint64_t stop_hook = 0;         ///< See `Behavior::stop_hook`.
  std::uint64_t ordered_by = 0;        ///< The number of a supervisor whose order matters.

  [[nodiscard]] bool runs_code() const { return kind == Kind::actor || kind == Kind::supervisor; }
  [[nodiscard]] bool has_sent_to(ActorId other) const {
    return (sent_to & filter_bits(other)) == filter_bits(other);
  }
};
BATON_MESSAGE(MailboxStatus, id, name, kind, state, activity, taken, backlog, in_handler_for,
              awaits, awaits_room, has_rechecked, expects_replies, is_winding_down, is_in_stop_hook,
              is_server, sent_to, has_promises, lists_threads, is_answering, is_cuttable, holders,
              refs, spawner, stop_hook, ordered_by)

}  // namespace baton::detail
