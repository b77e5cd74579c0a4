#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "baton/time.hpp"

// Whether the `baton` command is attached to this process. While it is not, each hook costs one
// load and a branch. All is relaxed: a hook that comes a moment early or late misses one event.

namespace baton::detail::tracing {

/// How many connections `baton top` and `baton trace` have to this process's nodes.
inline constinit std::atomic<std::uint32_t> watchers{0};
inline constinit std::atomic<bool> has_recorder{false};

/// Whether methods are timed.
inline bool is_watched() noexcept { return watchers.load(std::memory_order_relaxed) != 0; }
inline bool is_recording() noexcept { return has_recorder.load(std::memory_order_relaxed); }

/// Records a copy that has just been made. Set before `has_recorder` is.
inline constinit std::atomic<void (*)(std::string_view reason, std::uint64_t bytes) noexcept>
    copy_hook{nullptr};

/// Gives its duration to a copy that the calling thread makes and counts while this exists.
class CopyTimer {
 public:
  CopyTimer() noexcept {
    if (is_running_) [[unlikely]] {
      start();
    }
  }
  CopyTimer(const CopyTimer&) = delete;
  CopyTimer& operator=(const CopyTimer&) = delete;
  ~CopyTimer() {
    if (is_running_) [[unlikely]] {
      began = kNever;
    }
  }

  static inline constinit thread_local Deadline began = kNever;

 private:
  [[gnu::noinline]] static void start() noexcept { began = Clock::now(); }

  bool is_running_ = is_recording();
};

}  // namespace baton::detail::tracing
