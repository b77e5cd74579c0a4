#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "actors/src/wind_down/assessment.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// Finds the handlers that loop on a replay to no purpose: they insert what nobody samples, or
/// sample what nobody fills, and no other member is at work that might yet do either.
class ReplayLoops {
 public:
  /// Call it for each survey. It names them once that has gone on for a while.
  std::vector<ActorId> find(const ProcessTree& tree, const Scope& scope, const Assessment& seen,
                            Deadline now);

 private:
  std::uint64_t other_activity_ = 0;
  Deadline unchanged_since_;
  std::map<ActorId, std::uint64_t> first_calls_;  // Of each caller, since then.
};

}  // namespace baton::detail
