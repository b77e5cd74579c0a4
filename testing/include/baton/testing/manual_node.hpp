#pragma once

#include <chrono>

#include "baton/node.hpp"

namespace baton::testing {

/// A node with no threads and a clock that stands still, so a test of timers takes no time and runs
/// the same way every time. Use it from one thread.
///
/// Its actors run only inside the calls below and inside waits such as `Future::get`. A wait runs
/// all that can run, then moves the clock to the next timer or to its own deadline. With neither,
/// it could never end, and fails with `would_block`.
class ManualNode {
 public:
  /// Ignores `options.threads`. Throws if the node cannot be started.
  explicit ManualNode(NodeOptions options = {});

  [[nodiscard]] Node& node() noexcept { return node_; }

  /// Runs actors until none has anything to do, without moving the clock.
  void run_until_idle();

  /// Moves the clock on, stopping at each timer until no actor has anything to do. Throws
  /// `invalid_argument` if that would take the clock to a century or more.
  void advance(Timeout length);

  /// The time on the clock, which starts at zero.
  [[nodiscard]] std::chrono::nanoseconds now() const;

 private:
  Node node_;
  detail::Deadline start_;
};

}  // namespace baton::testing
