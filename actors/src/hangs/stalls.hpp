#pragma once

#include <chrono>
#include <cstdint>
#include <unordered_map>

namespace baton::detail {

class Core;
class Target;

/// Tells when one actor stalls: it has messages from this node, and finishes none. Checks are
/// counted, and not time, so that this node's own pause is not blamed on another.
class StallCheck {
 public:
  /// How many checks in a row must find no progress for that to be a stall.
  static constexpr int kChecksPerStall = 4;

  enum class Progress : std::uint8_t { idle, busy, stalled };

  /// Call it every `interval` while `actor` has such messages, with a count that changes when it
  /// finishes one. When a stall begins it logs that, and tells the monitors in this node.
  Progress check(Target& actor, std::uint64_t finished, std::chrono::nanoseconds interval);
  void note_idle() noexcept { checks_without_progress_ = 0; }

 private:
  std::uint64_t finished_at_check_ = 0;
  int checks_without_progress_ = 0;
};

/// Checks the actors that run in this node, as each proxy checks its own. For the service thread.
class LocalStalls {
 public:
  struct Counts {
    std::uint64_t occupied = 0;
    std::uint64_t stalled = 0;  ///< Of those.
  };

  Counts check(Core& core, std::chrono::nanoseconds interval);

 private:
  std::unordered_map<std::uint64_t, StallCheck> occupied_;  // By number.
};

}  // namespace baton::detail
