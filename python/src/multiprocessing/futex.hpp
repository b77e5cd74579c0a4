#pragma once

#include <atomic>
#include <cstdint>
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
  Woke sleep(std::uint32_t seen, detail::Deadline deadline) noexcept;

  /// Adds one, and wakes up to `sleepers`, which is positive.
  void advance(int sleepers) noexcept;
  /// Wakes `sleepers`. It adds one only if fewer are asleep, for those on their way to sleep, so
  /// the rest may sleep again on what they had seen.
  void notify(int sleepers) noexcept;
  /// Sets the lowest bit, and wakes all.
  void make_odd() noexcept;

 private:
  void change_and_wake(int operation, int sleepers) noexcept;

  std::atomic<std::uint32_t> word_{0};
};

inline detail::Deadline deadline_after(Timeout timeout) {
  return timeout.is_never() ? detail::kNever : detail::Clock::now() + timeout.length();
}

}  // namespace baton::python::mp
