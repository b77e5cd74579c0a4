#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "actors/src/inspection/snapshot.hpp"
#include "cli/src/process.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::cli {

using detail::NodeId;
using detail::Snapshot;
using Seconds = std::chrono::duration<double>;

/// Which nodes to ask, and how long they have to answer.
struct Scope {
  std::vector<pid_t> pids;  ///< Those of these processes and their descendants. If empty, all.
  double timeout_seconds = 2;

  [[nodiscard]] bool has(const Process& process) const {
    return pids.empty() || process.is_among(pids);
  }
};

struct NodeStatus {
  enum class State : std::uint8_t {
    running,
    stopped,     ///< By a signal or a debugger.
    silent,      ///< It did not answer in time.
    unreadable,  ///< What it answered is damaged, or of another version.
  };

  NodeId node = 0;
  Process process;
  std::string command;
  State state = State::running;
  std::string fault;  ///< Unless it is running: what is wrong, and what to do.
  Snapshot snapshot;  ///< Empty unless it is running.
};

std::string_view to_string(NodeStatus::State state);

/// Zero for a process outside this PID namespace.
pid_t pid_behind(const detail::Socket& socket);

/// Asks this user's nodes all at once, and gives them in the order of their processes' ids. No node
/// outside `scope` is called, unless it is in another PID namespace. Throws if /proc is missing.
std::vector<NodeStatus> survey(const Scope& scope);

}  // namespace baton::cli
