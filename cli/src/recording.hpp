#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "actors/src/runtime/trace_log.hpp"
#include "cli/src/survey.hpp"

namespace baton::cli {

using detail::tracing::Event;
using detail::tracing::TraceLog;

/// What `baton trace` has gathered. Times are those of an `Event`.
struct Recording {
  struct Node {
    NodeId id = 0;  ///< Zero unless it has begun to record.
    Process process;
    std::string command;
    std::int64_t joined = 0;
    std::int64_t left = Event::kUnknown;  ///< If it ended first.
  };

  TraceLog log;
  std::int64_t began = 0;
  std::int64_t ended = 0;
  std::uint64_t dropped = 0;            ///< Until then.
  std::vector<Node> nodes;              ///< An event's `process` is an index into these.
  std::vector<NodeStatus> last_survey;  ///< For what lasted from before the start until the end.
  std::vector<std::string> gaps;        ///< What is missing, and why.
};

}  // namespace baton::cli
