#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "actors/src/wind_down/scope.hpp"

namespace baton::detail {

/// What a wind-down stops as one: an actor of its own node, a child process, or a supervised child.
struct StopUnit {
  ActorId id;                 ///< What is told to stop.
  ActorId actor;              ///< What runs: the same, or its incarnation.
  std::uint64_t number = 0;   ///< Grows in the order of spawning.
  std::uint64_t spawner = 0;  ///< As in `MailboxStatus`, like the next two.
  std::uint64_t stop_hook = 0;
  std::uint64_t ordered_by = 0;

  /// Whether nobody can tell when it stops, so that it can serve the others until the last.
  [[nodiscard]] bool is_silent() const noexcept { return stop_hook == 0 && ordered_by == 0; }
};

/// Every unit of the root of `tree`, or with `children` those alone.
std::vector<StopUnit> stop_units(const ProcessTree& tree,
                                 const std::optional<std::vector<SupervisedChild>>& children);

/// Takes out of `units` those that can stop now, side by side, because no other's `on_stop` may
/// send to them. It leaves the silent ones, and gives nothing once only those are left.
std::vector<StopUnit> take_next_wave(std::vector<StopUnit>& units, const ProcessTree& tree);

}  // namespace baton::detail
