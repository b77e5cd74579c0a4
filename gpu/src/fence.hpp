#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "baton/gpu/event.hpp"

namespace baton::detail {

/// The work that some streams held when they were added. Any thread may use it.
class Fence {
 public:
  using Streams = std::vector<gpu::Stream>;

  /// A stream that is idle costs no event. A failure is kept for `is_passed`.
  void add(const gpu::Stream& stream);

  /// An error means that the work has failed or cannot be followed, and may still be running.
  Result<bool> is_passed();

  /// The same for one of many fences, oldest first. It spares the driver by adding to `busy` the
  /// streams that it finds busy, and by taking those that are there to be so still.
  Result<bool> is_passed(Streams& busy);

 private:
  struct Mark {
    gpu::Stream stream;
    gpu::Event event;
  };

  Result<void> mark(const gpu::Stream& stream);

  std::mutex mutex_;
  std::vector<Mark> marks_;
  std::optional<Error> failure_;
};

/// As `Stream::wait`. If that fails, as for want of an event, the calling thread waits instead.
Result<void> order_after(const gpu::Stream& stream, const gpu::Stream& other);

/// How long to sleep between queries of work that has been awaited for so long: little enough to
/// add a few percent to the wait. The driver's own waits take no deadline.
std::chrono::nanoseconds pause_after(std::chrono::nanoseconds waited);

/// Asks `is_done` until it says so, fails, or `timeout` has passed.
Result<void> poll_until(const std::function<Result<bool>()>& is_done, Timeout timeout);

}  // namespace baton::detail
