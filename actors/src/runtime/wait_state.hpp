#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "transport/src/memory/notifier.hpp"

namespace baton::detail {

/// Whether an actor's handler, or one of the program's threads, sleeps in a wait of Baton's. That
/// thread writes it on its way to sleep and back, and a wind-down reads it and can cut the wait.
class WaitState {
 public:
  /// Read this before the wait's last check, and give it to `fall_asleep` if that fails.
  [[nodiscard]] std::uint32_t rechecks() const noexcept { return rechecks_; }
  void fall_asleep(std::uint32_t rechecks) noexcept {
    rechecked_ = rechecks;
    is_asleep_ = true;
  }
  /// The wait is over. One that has only `timed_out` has changed nothing, and may be a slice of a
  /// longer one.
  void wake(bool timed_out) noexcept {
    is_asleep_ = false;
    if (!timed_out) ++wakes_;
  }
  [[nodiscard]] bool is_cut() const noexcept { return cut_at_ == wakes_; }

  /// Says how to wake a thread that sleeps elsewhere than on its own node's futex, before the first
  /// check of its wait. Gives the waker to put back afterwards.
  Waker* exchange_waker(Waker* waker) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(waker_, waker);
  }
  /// Call it after a change that the thread must see, and wake its own node's futex too.
  void wake_elsewhere() {
    const std::scoped_lock lock(mutex_);
    if (waker_ != nullptr) waker_->wake();
  }

  // For the wind-down, which then wakes the node's futex.

  [[nodiscard]] bool is_asleep() const noexcept { return is_asleep_; }
  [[nodiscard]] std::uint64_t wakes() const noexcept { return wakes_; }
  /// A thread that has been woken looks asleep until it gets a core, so it is asked to say again.
  void ask_to_recheck() {
    ++rechecks_;
    wake_elsewhere();
  }
  [[nodiscard]] bool has_rechecked() const noexcept { return rechecked_ == rechecks_; }
  /// Ends the present wait, and no later one.
  void cut() {
    cut_at_ = wakes_.load();
    wake_elsewhere();
  }

 private:
  std::atomic<std::uint64_t> wakes_{1};
  std::atomic<std::uint64_t> cut_at_{0};
  std::atomic<std::uint32_t> rechecks_{0};
  std::atomic<std::uint32_t> rechecked_{0};
  std::atomic<bool> is_asleep_{false};
  std::mutex mutex_;
  Waker* waker_ = nullptr;
};

}  // namespace baton::detail
