#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "actors/src/mailbox/waits.hpp"
#include "baton/detail/function_ref.hpp"
#include "baton/time.hpp"

namespace baton::detail {

class Pools;

/// Logs it once when something that the node tries again and again, with no thread waiting, goes on
/// failing for want of memory or of another process. Any thread may use it.
class BlockedSendLog {
 public:
  struct Cause {
    Allocation lacking;  ///< If that has no bytes, `text` says why.
    std::string_view text;
  };

  /// An attempt has failed. `subject` says what is held up: `a message to "Learner"`.
  void note(Pools& pools, Cause cause, FunctionRef<std::string()> subject);
  /// What the last attempt found no room for, if it has failed for that lately.
  [[nodiscard]] std::optional<Allocation> lacking(Deadline now);
  /// An attempt has succeeded.
  void clear() noexcept {
    // Relaxed: if it misses a failure, the next success does not.
    if (is_noted_.load(std::memory_order_relaxed)) is_noted_ = false;
  }

 private:
  std::atomic<bool> is_noted_{false};
  std::mutex mutex_;
  Allocation lacking_;
  Deadline first_;
  Deadline last_;
  bool is_reported_ = false;
};

}  // namespace baton::detail
