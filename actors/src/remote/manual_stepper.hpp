#pragma once

#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

class Remotes;

/// Runs a manual node, which has no threads and a clock that stands still. Each wait on it runs
/// whatever can run, and when nothing can, moves the clock to the next timer or the wait's
/// deadline.
class ManualStepper {
 public:
  explicit ManualStepper(Remotes& remotes);

  /// Runs until nothing can, without moving the clock. True if anything ran.
  bool run_until_idle();
  /// For a wind-down: does the service thread's work, having waited for peers up to `patience`.
  void serve(std::chrono::nanoseconds patience);
  /// The same, having run a few jobs. If there were none, or they go on, `length` then passes.
  void pass(std::chrono::nanoseconds length);
  /// As `Scheduler::set_manual` describes.
  Scheduler::Woke step(Deadline deadline);

 private:
  Remotes& remotes_;
  Runtime& runtime_;
};

}  // namespace baton::detail
