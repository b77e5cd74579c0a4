#include "baton/detail/task_run.hpp"

#include "actors/src/actor/actor.hpp"

namespace baton::detail {

TaskRun::~TaskRun() {
  Actor& actor = ContextAccess::actor(context_);
  if (timer_) actor.runtime().timers().cancel(*timer_);
  if (responder_) responder_.fail(actor.refusal());
}

void TaskRun::advance(std::unique_ptr<TaskRun>& run, Responder& responder) {
  // If either throws, the caller still has `run`, and drops it once the actor knows the cause.
  run->step();
  if (!run->waiting_) return run->conclude(responder);

  run->responder_ = std::move(responder);
  run->next_ = std::exchange(run->waiting_, nullptr);
  Context& context = run->context_;
  const auto awaited = std::move(run->awaited_);
  ContextAccess::suspend(context, awaited,
                         [rest = std::move(run)]() mutable { advance(rest, rest->responder_); });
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
  actor.set_sleeping(delay.length() < actor.runtime().options().stop_timeout.length());
  timer_ = actor.runtime().timers().after(
      delay, [alarm = Responder(slot)]() mutable { answer(alarm, std::monostate{}); });
  resume_when_ready(next, std::move(slot));
}

}  // namespace baton::detail
