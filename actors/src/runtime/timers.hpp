#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "baton/detail/unique_function.hpp"
#include "baton/time.hpp"
#include "transport/src/os/epoll.hpp"

namespace baton::detail {

/// A node's clock, and the calls that its service thread is to make later. None may run user code.
/// CAF's own clock needs a thread, and searches all of an actor's timers to cancel one.
class Timers {
 public:
  using Key = std::pair<Deadline, std::uint64_t>;

  /// A `manual` clock stands still until it is `set`.
  Timers(const Epoll& epoll, bool manual);

  [[nodiscard]] Deadline now() const noexcept {
    return manual_ ? manual_now_.load() : Clock::now();
  }
  void set(Deadline time) noexcept { manual_now_ = time; }

  [[nodiscard]] Deadline deadline_after(Timeout timeout) const noexcept {
    return timeout.is_never() ? kNever : now() + timeout.length();
  }

  [[nodiscard]] Timeout left_until(Deadline time) const noexcept {
    return time == kNever ? Timeout::never() : Timeout(time - now());
  }
  [[nodiscard]] bool has_passed(Deadline time) const noexcept {
    return time != kNever && now() >= time;
  }
  /// The same for the nodes of a host that read one clock, or 0 if that cannot be told.
  [[nodiscard]] std::uint64_t clock_id() const noexcept { return clock_id_; }

  /// After `close`, `call` is destroyed and never made.
  Key at(Deadline time, UniqueFunction<void()> call);
  Key after(Timeout delay, UniqueFunction<void()> call) {
    return at(deadline_after(delay), std::move(call));
  }
  /// Such calls are made in the order in which they were asked for.
  void soon(UniqueFunction<void()> call) { at(Deadline(), std::move(call)); }

  /// The call may already be under way.
  void cancel(Key key);

  /// Makes the calls that are due. True if there were any.
  bool fire();
  /// When the next one is. A nearer one added afterwards wakes the epoll.
  [[nodiscard]] Deadline next();

  void close();

 private:
  using Calls = std::map<Key, UniqueFunction<void()>>;

  const Epoll& epoll_;
  bool manual_;
  std::uint64_t clock_id_;
  std::atomic<Deadline> manual_now_{Clock::now()};
  std::mutex mutex_;
  Calls calls_;
  std::uint64_t count_ = 0;
  Deadline asleep_until_ = kNever;
  bool closed_ = false;
};

/// Makes one call after a delay, however often it is set meanwhile. Any thread may set it.
class CoalescingTimer {
 public:
  CoalescingTimer(Timers& timers, Timeout delay, UniqueFunction<void()> call)
      : timers_(timers), delay_(delay), call_(std::move(call)) {}

  void set() {
    if (is_set_ || is_set_.exchange(true) || delay_.is_never()) return;
    timers_.after(delay_, [this] {
      is_set_ = false;
      call_();
    });
  }

 private:
  Timers& timers_;
  Timeout delay_;
  UniqueFunction<void()> call_;
  std::atomic<bool> is_set_{false};
};

}  // namespace baton::detail
