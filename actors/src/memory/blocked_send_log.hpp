#pragma once

#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "actors/src/mailbox/waits.hpp"
#include "actors/src/memory/pools.hpp"
#include "baton/detail/function_ref.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// Logs it once when something that the node tries again and again, with no thread waiting, goes on
/// failing for want of memory or of another process. Any thread may use it.
class BlockedSendLog {
 public:
  struct Cause {
    Allocation lacking;  ///< If that has no bytes, `text` says why.
    std::string_view text;
  };

  /// An attempt has failed. `subject` says what is held up: `a message to "Learner"`.
  void note(Pools& pools, Cause cause, FunctionRef<std::string()> subject) {
    Runtime& runtime = pools.runtime();
    const auto now = runtime.timers().now();
    {
      const std::scoped_lock lock(mutex_);
      if (!is_noted_.exchange(true) || now - last_ > kLongestGap) {
        first_ = now;
        is_reported_ = false;
      }
      last_ = now;
      lacking_ = cause.lacking;
      if (now - first_ < Pools::kLongWait || std::exchange(is_reported_, true)) return;
    }
    auto what = fmt::format("{} in pid {} has waited {} s", subject(),
                            runtime.transport().self()->pid(), Pools::kLongWait.count());
    if (cause.lacking.bytes == 0) what = fmt::format("{}: {}", what, cause.text);
    // The caller may hold any lock.
    runtime.timers().soon([&pools, &runtime, line = std::move(what), lacking = cause.lacking] {
      if (lacking.bytes == 0) return runtime.log(LogLevel::warning, line);
      if (!pools.may_report()) return;
      runtime.log(LogLevel::warning, fmt::format("the pool is full: {} for {}", line,
                                                 pools.describe_shortage_and_holders(lacking)));
    });
  }

  /// What the last attempt found no room for, if it has failed for that lately.
  [[nodiscard]] std::optional<Allocation> lacking(Deadline now) {
    const std::scoped_lock lock(mutex_);
    if (!is_noted_ || lacking_.bytes == 0 || now - last_ > kLongestGap) return std::nullopt;
    return lacking_;
  }

  /// An attempt has succeeded.
  void clear() noexcept {
    // Relaxed: if it misses a failure, the next success does not.
    if (is_noted_.load(std::memory_order_relaxed)) is_noted_ = false;
  }

 private:
  /// Attempts are some milliseconds apart, unless the sender has given up.
  static constexpr std::chrono::seconds kLongestGap{2};

  std::atomic<bool> is_noted_{false};
  std::mutex mutex_;
  Allocation lacking_;
  Deadline first_;
  Deadline last_;
  bool is_reported_ = false;
};

}  // namespace baton::detail
