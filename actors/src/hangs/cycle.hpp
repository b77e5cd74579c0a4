#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "actors/src/mailbox/probe.hpp"
#include "baton/message.hpp"

// A cycle of waits as a probe collects it, and what follows from one. Each node on the way draws
// the same conclusions from it, and does its own part.

namespace baton::detail {

/// Each waits for the next, and the last for the first.
using Cycle = std::vector<Hop>;

/// The member whose messages `member` gets: the nearest before it that is no forwarder. `member`
/// may be the size of a path, for the one that it has come to.
std::size_t sender_of(const std::vector<Hop>& hops, std::size_t member);

/// What breaks a cycle. `BoundOverride` has the terms.
struct Remedy {
  enum class Step : std::uint8_t {
    none,   ///< No bound is to blame, or that is not yet known.
    admit,  ///< For every member that is `unadmitted`.
    add_slack,
    lift,
  };

  Step step = Step::none;
  std::size_t member = 0;
};

/// Whether it is no cycle at all, because another coroutine of a member may be reading its channel.
bool is_read_meanwhile(const Cycle& cycle);

/// The one that lets the least pile up.
Remedy remedy_for(const Cycle& cycle);

/// Whether nothing outside it can end a wait. Who reads a channel, or answers a deferred ask, can
/// only be guessed.
bool is_proved(const Cycle& cycle);
/// How long all of its waits have lasted.
std::chrono::nanoseconds age_of(const Cycle& cycle);
/// Whether `member` is the one that logs it on its host.
bool is_reporter(const Cycle& cycle, std::size_t member);

/// `"Learner" (pid 546)`, or `a thread (pid 546)`.
std::string describe_member(const Hop& member);
/// For the log: every member from `first` on, and the remedy.
std::string describe_cycle(const Cycle& cycle, std::size_t first);

}  // namespace baton::detail
