#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <limits>

#include "baton/time.hpp"

namespace baton::python::mp {

/// A word of shared memory on which threads of any process sleep. Only the kernel knows who sleeps,
/// and a change and its wake-up are one system call, so no death leaves anything half done.
class Futex {
 public:
  static constexpr int kAll = std::numeric_limits<int>::max();

  enum class Woke : std::uint8_t { changed, timed_out, by_signal };

  [[nodiscard]] std::uint32_t load() const noexcept { return word_; }
  /// Wakes nobody.
  bool replace(std::uint32_t expected, std::uint32_t desired) noexcept {
    return word_.compare_exchange_strong(expected, desired);
  }

  /// Returns at once unless the word is still `seen`.
  Woke sleep(std::uint32_t seen, detail::Deadline deadline) noexcept {
    const auto since_boot = deadline.time_since_epoch();
    const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
    const timespec until{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
    if (::syscall(SYS_futex, &word_, FUTEX_WAIT_BITSET, seen,
                  deadline == detail::kNever ? nullptr : &until, nullptr,
                  FUTEX_BITSET_MATCH_ANY) == 0) {
      return Woke::changed;
    }
    if (errno == ETIMEDOUT) return Woke::timed_out;
    return errno == EINTR ? Woke::by_signal : Woke::changed;
  }

  /// Adds one, and wakes up to `sleepers`, which is positive.
  void advance(int sleepers) noexcept { change_and_wake(FUTEX_OP_ADD, sleepers); }
  /// Wakes `sleepers`. It adds one only if fewer are asleep, for those on their way to sleep, so
  /// the rest may sleep again on what they had seen.
  void notify(int sleepers) noexcept {
    const long woken = sleepers == kAll ? 0 : ::syscall(SYS_futex, &word_, FUTEX_WAKE, sleepers);
    if (woken < sleepers) advance(sleepers - static_cast<int>(woken));
  }

  /// How many threads are asleep on it, which are thus alive. Zero if it has just changed.
  [[nodiscard]] long count_sleepers() noexcept {
    // It wakes none, and moves all to the word that they are on.
    return std::max(0L,
                    ::syscall(SYS_futex, &word_, FUTEX_CMP_REQUEUE, 0, long{kAll}, &word_, load()));
  }

  /// Sets the lowest bit, and wakes all.
  void make_odd() noexcept { change_and_wake(FUTEX_OP_OR, kAll); }

 private:
  void change_and_wake(int operation, int sleepers) noexcept {
    // It changes the second word, and wakes on the first, and on the second too if a comparison
    // says so. That one would wake a sleeper too many, so it asks for a value that is seldom there.
    constexpr int kSeldom = 0x800;
    ::syscall(SYS_futex, &word_, FUTEX_WAKE_OP, sleepers, 0L, &word_,
              FUTEX_OP(operation, 1, FUTEX_OP_CMP_EQ, kSeldom));
  }

  std::atomic<std::uint32_t> word_{0};
};

inline detail::Deadline deadline_after(Timeout timeout) {
  return timeout.is_never() ? detail::kNever : detail::Clock::now() + timeout.length();
}

}  // namespace baton::python::mp
