#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "baton/gpu/event.hpp"

namespace baton::detail {

/// How long to sleep between queries of work that has been awaited for so long: little enough to
/// add a few percent to the wait. The driver's own waits take no deadline.
inline std::chrono::nanoseconds pause_after(std::chrono::nanoseconds waited) {
  constexpr std::chrono::microseconds kBeforeSleeping{200};
  constexpr std::chrono::nanoseconds kLongest = std::chrono::milliseconds(1);
  return waited < kBeforeSleeping ? std::chrono::nanoseconds(0) : std::min(waited / 16, kLongest);
}

/// Asks `is_done` until it says so, fails, or `timeout` has passed.
inline Result<void> poll_until(const std::function<Result<bool>()>& is_done, Timeout timeout) {
  const auto start = Clock::now();
  while (!BATON_TRY(is_done())) {
    const auto waited = Clock::now() - start;
    if (waited >= timeout.length()) {
      return Error(ErrorKind::timed_out, "the GPU has not finished its work in time");
    }
    std::this_thread::yield();
    std::this_thread::sleep_for(pause_after(waited));
  }
  return {};
}

/// The work that some streams held when they were added. Any thread may use it.
class Fence {
 public:
  using Streams = std::vector<gpu::Stream>;

  /// A stream that is idle costs no event. A failure is kept for `is_passed`.
  void add(const gpu::Stream& stream) {
    const std::scoped_lock lock(mutex_);
    if (auto marked = mark(stream); marked.is_err()) failure_ = std::move(marked).error();
  }

  /// An error means that the work has failed or cannot be followed, and may still be running.
  Result<bool> is_passed() {
    Streams busy;
    return is_passed(busy);
  }

  /// The same for one of many fences, oldest first. It spares the driver by adding to `busy` the
  /// streams that it finds busy, and by taking those that are there to be so still.
  Result<bool> is_passed(Streams& busy) {
    const std::scoped_lock lock(mutex_);
    if (failure_) return *failure_;
    for (; !marks_.empty(); marks_.pop_back()) {
      const auto& [stream, event] = marks_.back();
      if (std::ranges::find(busy, stream) != busy.end()) return false;
      if (BATON_TRY(event.is_done())) continue;
      busy.push_back(stream);
      return false;
    }
    return true;
  }

 private:
  struct Mark {
    gpu::Stream stream;
    gpu::Event event;
  };

  Result<void> mark(const gpu::Stream& stream) {
    if (BATON_TRY(stream.is_done())) return {};
    auto known = std::ranges::find(marks_, stream, &Mark::stream);
    if (known == marks_.end()) {
      known = marks_.insert(known, {stream, BATON_TRY(gpu::Event::create(stream.device()))});
    }
    return known->event.record(stream);
  }

  std::mutex mutex_;
  std::vector<Mark> marks_;
  std::optional<Error> failure_;
};

/// As `Stream::wait`. If that fails, as for want of an event, the calling thread waits instead.
inline Result<void> order_after(const gpu::Stream& stream, const gpu::Stream& other) {
  if (stream.wait(other).is_ok()) return {};
  return poll_until([&] { return other.is_done(); }, Timeout::never());
}

}  // namespace baton::detail
