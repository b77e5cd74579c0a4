#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/src/survey.hpp"

namespace baton::cli {

using detail::Wait;

/// A survey, with what only the nodes' answers together can show.
struct Overview {
  struct Awaited : Wait {
    pid_t pid = 0;  ///< The target's, or zero if its node is not in the survey.
  };

  struct Node : NodeStatus {
    std::optional<double> rate;            ///< Of its actors together.
    std::vector<Awaited> waiting_threads;  ///< Those that run no actor.
  };

  struct Method {
    std::string name;
    detail::Durations durations;  ///< Of all its calls that were timed.
    std::optional<double> rate;   ///< Calls finished a second, since the survey before.
    /// Both are of those calls, or if there were none, of the last that there were.
    std::optional<Seconds> mean;
    std::optional<Seconds> p99;
  };

  struct Mailbox : Snapshot::Mailbox {
    enum class State : std::uint8_t {
      idle,
      ready,  ///< It has mail, and nobody has come for it yet.
      busy,
      waiting,
      blocked,  ///< It waits for room in another's mailbox.
      restarting,
      stalled,
      deadlocked,
    };

    NodeId node = 0;
    pid_t pid = 0;
    State state{};
    std::optional<double> rate;  ///< Messages taken a second, since the survey before.
    std::vector<Awaited> waits;
    std::vector<Method> methods;

    /// How long an actor has been at its current message, if it is at one.
    [[nodiscard]] std::optional<Seconds> occupied_for() const;
  };

  struct Party {
    NodeId node = 0;
    pid_t pid = 0;
    std::string name;  ///< Empty if its node is not in the survey.
  };

  struct Holding {
    Party holder;
    Party owner;
    std::string memory;
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    /// If the owner is dead: all of that memory of its, which the holder keeps from being freed.
    std::optional<std::uint64_t> pinned_bytes;
  };

  /// Indices into `mailboxes`. Each waits for the next, and the last for the first.
  using Cycle = std::vector<std::size_t>;

  std::vector<Node> nodes;
  std::vector<Mailbox> mailboxes;  ///< Node by node, the oldest first.
  std::vector<Cycle> deadlocks;
  std::vector<Holding> holdings;  ///< The largest first.

  /// There are rates for what is in `earlier` too.
  static Overview of(std::vector<NodeStatus> statuses, const Overview& earlier);
};

std::string_view to_string(Overview::Mailbox::State state);
std::string_view to_string(Snapshot::Mailbox::Kind kind);
std::string_view to_string(Wait::Kind kind);

/// As scripts get it: a number of 60 bits would not survive every JSON parser.
std::string node_text(NodeId node);

/// Cycles that share no mailbox.
std::vector<Overview::Cycle> find_deadlocks(const std::vector<Overview::Mailbox>& mailboxes);

void add_methods(Overview& overview, const Overview& earlier);

std::vector<Overview::Holding> find_holdings(const std::vector<Overview::Node>& nodes);

}  // namespace baton::cli
