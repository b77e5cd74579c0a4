#include "actors/src/remote/manual_stepper.hpp"

#include "actors/src/mailbox/waits.hpp"
#include "actors/src/remote/remotes.hpp"

namespace baton::detail {

namespace {

/// How long a manual node with links waits for its peers before it moves its clock on.
constexpr std::chrono::seconds kManualPatience{5};

}  // namespace

ManualStepper::ManualStepper(Remotes& remotes) : remotes_(remotes), runtime_(remotes.runtime()) {}

bool ManualStepper::run_until_idle() {
  bool any = false;
  while (runtime_.scheduler().run_remaining() != 0 || runtime_.poller().drain(true) ||
         runtime_.service().step(Deadline()) || remotes_.messaging().waits.examine_due()) {
    any = true;
  }
  return any;
}

void ManualStepper::serve(std::chrono::nanoseconds patience) {
  if (runtime_.poller().drain(true) || runtime_.service().step(Deadline()) ||
      remotes_.linked_count() == 0)
    return;
  if (!runtime_.service().step(Clock::now() + patience))
    runtime_.timers().set(runtime_.timers().now() + patience);
}

void ManualStepper::pass(std::chrono::nanoseconds length) {
  constexpr std::size_t kJobs = 16;
  const auto ran = runtime_.scheduler().run_remaining(kJobs);
  if (ran == 0) serve(length);
  if (ran == 0 || ran == kJobs) runtime_.timers().set(runtime_.timers().now() + length);
}

Scheduler::Woke ManualStepper::step(Deadline deadline) {
  if (run_until_idle()) return Scheduler::Woke::ready;
  if (runtime_.timers().now() >= deadline) return Scheduler::Woke::timed_out;
  if (remotes_.linked_count() != 0 && runtime_.service().step(Clock::now() + kManualPatience))
    return Scheduler::Woke::ready;
  const auto next = std::min(deadline, runtime_.timers().next());
  if (next == kNever) return Scheduler::Woke::would_block;
  runtime_.timers().set(std::max(next, runtime_.timers().now()));
  return Scheduler::Woke::ready;
}

}  // namespace baton::detail
