#include "actors/src/mailbox/ask_deadline.hpp"

#include "actors/src/runtime/this_thread.hpp"

namespace baton::detail {

std::shared_ptr<AskDeadline> AskDeadline::for_ask(Deadline time) {
  const bool is_open = this_thread.actor != nullptr && this_thread.actor->has_deadline();
  if (time == kNever && !is_open) return nullptr;
  return std::make_shared<AskDeadline>(time, is_open);
}

void AskDeadline::shorten(Deadline time) {
  std::unique_lock lock(mutex_);
  if (time >= time_.load()) return;
  time_ = time;
  const auto call = on_shortened_;
  lock.unlock();
  if (call) (*call)(time);
}

void AskDeadline::on_shortened(Deadline known, UniqueFunction<void(Deadline)> call) {
  const auto shared = std::make_shared<UniqueFunction<void(Deadline)>>(std::move(call));
  std::unique_lock lock(mutex_);
  on_shortened_ = shared;
  const Deadline time = time_;
  lock.unlock();
  if (time < known) (*shared)(time);
}

void AskDeadline::follow(AskDeadline& other) {
  if (!other.is_open()) return shorten(other.time());
  other.on_shortened(kNever, [weak = weak_from_this()](Deadline time) {
    if (const auto self = weak.lock()) self->shorten(time);
  });
}

}  // namespace baton::detail
