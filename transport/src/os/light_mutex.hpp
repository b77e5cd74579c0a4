#pragma once

#include <atomic>
#include <cstdint>

namespace baton::detail {

/// A mutex for the path of a message, which takes a dozen locks that are seldom contended. It is
/// unlocked by a plain store, so it costs a third of `std::mutex` and does not wait for earlier
/// writes to reach another core.
///
/// The price is that `unlock` can miss a thread that is just falling asleep. So sleepers also wake
/// by themselves, each millisecond.
class LightMutex {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      await_turn();
    }
  }

  // Acquire pairs with the release in `unlock`.
  [[nodiscard]] bool try_lock() noexcept {
    return held_.exchange(1, std::memory_order_acquire) == 0;
  }

  void unlock() noexcept {
    // Read first, because the next holder may destroy the mutex. Relaxed: it is only a hint.
    const bool awaited = sleepers_.load(std::memory_order_relaxed) != 0;
    held_.store(0, std::memory_order_release);
    if (awaited) [[unlikely]] {
      wake_one(&held_);
    }
  }

 private:
  void await_turn() noexcept;
  static void wake_one(const void* futex) noexcept;

  std::atomic<std::uint32_t> held_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

}  // namespace baton::detail
