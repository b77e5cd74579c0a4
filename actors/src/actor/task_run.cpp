#include "baton/detail/task_run.hpp"

#include "actors/src/actor/actor.hpp"

namespace baton::detail {

TaskRun::~TaskRun() {
  if (timer_) ContextAccess::actor(context_).runtime().timers().cancel(*timer_);
}

void TaskRun::advance(std::unique_ptr<TaskRun>& run, Responder& responder) {
  // If either throws, the caller still has `run`, and drops it once the actor knows the cause.
  run->step();
  if (!run->waiting_) return run->conclude(responder);

  run->next_ = std::exchange(run->waiting_, nullptr);
  Actor& actor = ContextAccess::actor(run->context_);
  const auto awaited = std::move(run->awaited_);
  const bool is_sleep = std::exchange(run->is_sleeping_, false);
  actor.suspend(awaited, responder, is_sleep,
                [rest = std::move(run)](Responder& kept) mutable { advance(rest, kept); });
}

void TaskRun::step() {
  timer_.reset();
  while (next_) std::exchange(next_, nullptr).resume();
}

void TaskRun::resume_when_ready(std::coroutine_handle<> next,
                                std::shared_ptr<ReplySlot> slot) noexcept {
  waiting_ = next;
  awaited_ = std::move(slot);
}

void TaskRun::resume_after(std::coroutine_handle<> next, Timeout delay) {
  // Not `Context::after`: a suspended actor's own timers wait.
  Actor& actor = ContextAccess::actor(context_);
  auto slot = std::make_shared<ReplySlot>(actor.shared_from_this(), kNever);
  is_sleeping_ = delay.length() < actor.runtime().options().stop_timeout.length();
  timer_ = actor.runtime().timers().after(
      delay, [alarm = Responder(slot)]() mutable { answer(alarm, std::monostate{}); });
  resume_when_ready(next, std::move(slot));
}

}  // namespace baton::detail
