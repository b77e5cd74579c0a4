#pragma once

#include "actors/src/mailbox/waits.hpp"
#include "actors/src/remote/remotes.hpp"
#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

/// Runs a manual node, which has no threads and a clock that stands still. Each wait on it runs
/// whatever can run, and when nothing can, moves the clock to the next timer or the wait's
/// deadline.
class ManualStepper {
 public:
  explicit ManualStepper(Remotes& remotes) : remotes_(remotes), runtime_(remotes.runtime()) {}

  /// Runs until nothing can, without moving the clock. True if anything ran.
  bool run_until_idle() {
    bool any = false;
    while (runtime_.scheduler().run_remaining() != 0 || runtime_.poller().drain(true) ||
           runtime_.service().step(Deadline()) || remotes_.messaging().waits.examine_due()) {
      any = true;
    }
    return any;
  }

  /// For a wind-down: does the service thread's work, having waited for peers up to `patience`.
  void serve(std::chrono::nanoseconds patience) {
    if (runtime_.poller().drain(true) || runtime_.service().step(Deadline()) ||
        remotes_.linked_count() == 0)
      return;
    if (!runtime_.service().step(Clock::now() + patience))
      runtime_.timers().set(runtime_.timers().now() + patience);
  }

  /// The same, having run a few jobs. If there were none, or they go on, `length` then passes.
  void pass(std::chrono::nanoseconds length) {
    constexpr std::size_t kJobs = 16;
    const auto ran = runtime_.scheduler().run_remaining(kJobs);
    if (ran == 0) serve(length);
    if (ran == 0 || ran == kJobs) runtime_.timers().set(runtime_.timers().now() + length);
  }

  /// As `Scheduler::set_manual` describes.
  Scheduler::Woke step(Deadline deadline) {
    if (run_until_idle()) return Scheduler::Woke::ready;
    if (runtime_.timers().now() >= deadline) return Scheduler::Woke::timed_out;
    if (remotes_.linked_count() != 0 && runtime_.service().step(Clock::now() + kManualPatience))
      return Scheduler::Woke::ready;
    const auto next = std::min(deadline, runtime_.timers().next());
    if (next == kNever) return Scheduler::Woke::would_block;
    runtime_.timers().set(std::max(next, runtime_.timers().now()));
    return Scheduler::Woke::ready;
  }

 private:
  /// How long a manual node with links waits for its peers before it moves its clock on.
  static constexpr std::chrono::seconds kManualPatience{5};

  Remotes& remotes_;
  Runtime& runtime_;
};

}  // namespace baton::detail
