#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace baton::detail {

/// When an actor last began to run user code, and whether it still does. The thread that runs the
/// actor writes it, and any may read it. All is relaxed: it is shown, and orders nothing.
class Activity {
 public:
  struct Reading {
    bool in_handler = false;
    std::chrono::nanoseconds age{};  ///< Since the last one began.
  };

  void begin() noexcept { began_.store(now(), std::memory_order_relaxed); }
  void end() noexcept {
    began_.store(-began_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }

  [[nodiscard]] Reading read() const noexcept {
    const auto began = began_.load(std::memory_order_relaxed);
    return {began > 0, std::chrono::nanoseconds(now() - (began > 0 ? began : -began))};
  }

 private:
  /// Right to a few milliseconds, and several times as fast as the exact clock.
  static std::int64_t now() noexcept {
    timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (time.tv_sec * std::nano::den) + time.tv_nsec;
  }

  std::atomic<std::int64_t> began_{-now()};  // Negated between handlers.
};

}  // namespace baton::detail
