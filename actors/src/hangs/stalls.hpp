#pragma once

#include <atomic>
#include <map>
#include "baton/down.hpp"
#include "baton/time.hpp"

namespace baton::detail {

class Remotes;
class Target;

/// Tells when an actor stalls: it has messages from this node, and finishes none. Checks are
/// counted, and not time, so that this node's own pause is not blamed on another.
class Stalls {
 public:
  /// How many checks in a row must find no progress for that to be a stall.
  static constexpr int kChecksPerStall = 4;

  static Timeout interval_for(Timeout stall_after) {
    return stall_after.is_never() ? stall_after : stall_after.length() / kChecksPerStall;
  }

  explicit Stalls(Remotes& remotes) : remotes_(remotes) {}

  /// For `Messaging::stall_check`, which it sets again while any actor has such messages. When a
  /// stall begins it logs that, and tells the monitors in this node.
  void check();
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

 private:
  struct Progress {
    std::uint64_t finished = 0;  // Changes when it finishes a message.
    int checks_without = 0;
  };

  Remotes& remotes_;
  std::map<ActorId, Progress> occupied_;
  std::atomic<std::uint64_t> count_{0};
};

}  // namespace baton::detail
