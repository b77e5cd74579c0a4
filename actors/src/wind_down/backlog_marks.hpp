#pragma once

#include <chrono>
#include <cstdint>
#include <map>

#include "actors/src/wind_down/scope.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// Tells a backlog that is being worked off from one that is kept up for ever. Each mailbox has a
/// mark, and falling below it is progress. A mark can be set or raised only for a while, so
/// progress always comes to an end.
class BacklogMarks {
 public:
  BacklogMarks(Deadline start, std::chrono::nanoseconds limit) : start_(start), limit_(limit) {}

  /// Whether any member's backlog is lower than its mark.
  bool have_fallen(const ProcessTree& tree, const Scope& scope, Deadline now);

 private:
  struct Mark {
    Deadline set_at;
    std::uint64_t highest = 0;
    std::uint64_t lowest = 0;  // Since the highest.
  };

  Deadline start_;
  std::chrono::nanoseconds limit_;
  std::map<ActorId, Mark> marks_;
};

}  // namespace baton::detail
