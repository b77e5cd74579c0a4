#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

#include "baton/time.hpp"

namespace baton::detail {

/// The futex on which all of a node's threads sleep. It lies in the node's pool, so that a peer
/// wakes the very thread that will do the work, with one system call. Nothing waits on a peer here:
/// whatever one writes, or leaves half done, costs at most a needless wake-up.
class NodeFutex {
 public:
  /// A set of sleepers. Each caller has a bit of `kCallers`.
  using Mask = std::uint32_t;
  static constexpr Mask kWorkers = 1;
  static constexpr Mask kBystanders = 2;  ///< Threads that poll no rings when woken.
  static constexpr Mask kCallers = ~(kWorkers | kBystanders);

  /// The calling thread's bit among `kCallers`. Threads that share one wake each other needlessly.
  static Mask caller_bit() noexcept {
    thread_local const Mask kBit = Mask{4} << (::gettid() % 30);
    return kBit;
  }

  /// A thread that is about to sleep. Make one, check once more for work, then `sleep`.
  class Sleeper {
   public:
    Sleeper(NodeFutex& futex, Mask bit) noexcept
        : futex_(futex), bit_(bit), wakes_(futex.wakes_.load()) {
      ++futex_.sleepers(bit_);
    }

    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper() { --futex_.sleepers(bit_); }

    /// Returns at `deadline`, or once the futex has been woken since this was made, or for no
    /// reason.
    void sleep(Deadline deadline) const noexcept {
      const auto since_boot = deadline.time_since_epoch();
      const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
      const timespec until{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
      ::syscall(SYS_futex, &futex_.wakes_, FUTEX_WAIT_BITSET, wakes_,
                deadline == kNever ? nullptr : &until, nullptr, bit_);
    }

   private:
    NodeFutex& futex_;
    Mask bit_;
    std::uint32_t wakes_;
  };

  /// Wakes one sleeper, from `preferred` (`kWorkers` or `kCallers`) if it has any. False when
  /// nobody sleeps.
  bool wake_any(Mask preferred) noexcept {
    const Mask mask = sleepers(preferred) != 0 ? preferred : ~(preferred | kBystanders);
    if (sleepers(mask) == 0) return false;
    wake_one(mask);
    return true;
  }

  void wake_one(Mask mask) noexcept { wake(mask, 1); }
  void wake_all(Mask mask) noexcept { wake(mask, INT_MAX); }

 private:
  std::atomic<std::uint32_t>& sleepers(Mask mask) noexcept {
    if (mask == kWorkers) return workers_;
    return mask == kBystanders ? bystanders_ : callers_;
  }
  void wake(Mask mask, int count) noexcept {
    if (mask == 0) return;
    ++wakes_;
    ::syscall(SYS_futex, &wakes_, FUTEX_WAKE_BITSET, count, nullptr, nullptr, mask);
  }

  std::atomic<std::uint32_t> wakes_;
  std::atomic<std::uint32_t> workers_;
  std::atomic<std::uint32_t> callers_;
  std::atomic<std::uint32_t> bystanders_;
};

}  // namespace baton::detail
