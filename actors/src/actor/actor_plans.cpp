// What an actor waits for besides messages: timers, replies and the ends of other actors.

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/forwarder.hpp"

namespace baton::detail {

Actor::Plans& Actor::plans() {
  if (!plans_) plans_ = std::make_unique<Plans>();
  return *plans_;
}

void Actor::drop_plans() {
  const auto dropped = std::move(plans_);
  if (!dropped) return;
  for (const auto& [id, timer] : dropped->timers) runtime().timers().cancel(timer.key);
}

// The user's callbacks stay with the actor, and other threads get only their numbers. So they are
// run and destroyed on the actor's own turn, and never after it has ended.

void Actor::when_ready(const std::shared_ptr<ReplySlot>& slot, Closure closure,
                       const std::shared_ptr<ReplySlot>& echoes) {
  const auto id = ++plans().last_id;
  plans_->continuations.emplace(id, Continuation{std::move(closure), echoes ? echoes : slot});
  ++plans_->commitments;
  ++callbacks_;
  auto notify = [weak = std::weak_ptr(self()), id] {
    const auto actor = weak.lock();
    if (!actor) return;
    actor->push_urgent([raw = actor.get(), id] { raw->run_callback(id); });
  };
  slot ? slot->on_ready(notify) : notify();
}

void Actor::run_callback(std::uint64_t id) {
  in_hand_ = InHand::callback;
  activity_.begin_method("(callback)");
  --plans_->commitments;
  --callbacks_;
  plans_->continuations.extract(id).mapped().closure();
}

void Actor::suspend(const std::shared_ptr<ReplySlot>& slot, Closure resume) {
  plans().resume = std::move(resume);
  is_awaiting_ = true;
  if (slot) slot->list_wait(plans_->suspension);
  auto notify = [weak = std::weak_ptr(self())] {
    const auto actor = weak.lock();
    if (!actor) return;
    actor->resumable_ = true;
    actor->alert_ = true;
    actor->poke();
  };
  slot ? slot->on_ready(notify) : notify();
}

TimerId Actor::start_timer(Timeout delay, bool repeat, Closure closure) {
  using std::chrono::nanoseconds;
  const auto period =
      repeat ? std::max<nanoseconds>(delay.length(), Scheduler::kTick) : nanoseconds(0);
  const auto id = ++plans().last_id;
  Timers::Key key;
  if (repeat || delay.length().count() != 0) {
    key = arm(id, runtime().timers().deadline_after(repeat ? period : delay));
  } else {
    push_closure([this, id] { ring(id); });
  }
  plans_->timers.emplace(id, Timer{key, period, std::move(closure), false, !repeat});
  if (!repeat) ++plans_->commitments;
  return TimerId{id};
}

TimerId Actor::put_off(Timeout delay, Closure closure) {
  if (!has_put_off_) has_put_off_ = true;
  if (winding_down_) delay = kNoWait;
  if (delay.is_never()) {
    const auto id = ++plans().last_id;
    plans_->timers.emplace(id, Timer{.closure = std::move(closure), .is_put_off = true});
    return TimerId{id};
  }
  const auto id = start_timer(delay, false, std::move(closure));
  plans_->timers.rbegin()->second.is_put_off = true;
  ++put_off_for_a_time_;
  return id;
}

Timers::Key Actor::arm(std::uint64_t id, Deadline due) {
  return runtime().timers().at(due, [actor = self(), id] {
    actor->push_closure([raw = actor.get(), id] { raw->ring(id); });
  });
}

void Actor::ring(std::uint64_t id) {
  const auto found = plans_->timers.find(id);
  if (found == plans_->timers.end()) return;
  Timer& timer = found->second;
  if (winding_down_ && !timer.is_put_off && !is_supervisor_) {
    const bool may_reply = timer.is_commitment && has_promises();
    if (!may_reply) return cancel_timer(TimerId{id});
  }
  auto closure = std::move(timer.closure);  // The callback may cancel its own timer.
  if (timer.period.count() == 0) {
    cancel_timer(TimerId{id});
  } else {
    const auto missed = (runtime().timers().now() - timer.key.first) / timer.period;
    timer.key = arm(id, timer.key.first + ((missed + 1) * timer.period));
  }
  activity_.begin_method("(timer)");
  closure();
  if (const auto kept = plans_->timers.find(id); kept != plans_->timers.end()) {
    kept->second.closure = std::move(closure);
  }
}

void Actor::cancel_timer(TimerId id) {
  const auto timer = plans().timers.extract(static_cast<std::uint64_t>(id));
  if (timer.empty()) return;
  runtime().timers().cancel(timer.mapped().key);
  if (!timer.mapped().is_commitment) return;
  --plans_->commitments;
  if (timer.mapped().is_put_off) --put_off_for_a_time_;
}

void Actor::monitor(const std::shared_ptr<Target>& other) {
  const auto id = other->profile().identity();
  if (plans().monitors.contains(id)) return;
  other->report_stalls_to(self());
  // A third node may have told of its end, ahead of what it sent here.
  if (other->has_ended() && dynamic_cast<Mailbox*>(other.get()) == nullptr)
    messaging().hooks.catch_up();
  // A supervisor cannot wait for its own mail, which is paused while it stops its children.
  const auto way_in = lasting_ref_ && !is_supervisor_ ? lasting_ref_->target() : nullptr;
  const auto monitor = caf_actor().monitor(other->watchable(), [actor = self(), other, way_in] {
    auto* keeper = dynamic_cast<Forwarder*>(way_in.get());
    const bool may_hold_mail = keeper != nullptr ? keeper->has_mail() : way_in != nullptr;
    if (!may_hold_mail) return actor->queue_down(other->down());
    actor->push_urgent([raw = actor.get(), down = other->down()] { raw->delay_down(down); });
  });
  plans_->monitors[id] = {monitor, other};
}

void Actor::queue_down(Down down) {
  push_closure([this, what = std::move(down)]() mutable {
    // An open batch may have its last messages.
    if (has_put_off_ && plans_->monitors.contains(what.actor)) ring_what_was_put_off();
    if (plans_->monitors.erase(what.actor) == 0) return;
    activity_.begin_method("on_down");
    behavior_->on_down(std::move(what), context_);
  });
}

void Actor::delay_down(Down down) {
  const auto flushed = std::make_shared<ReplySlot>(lasting_ref_->target(), kNever);
  when_ready(flushed, [this, what = std::move(down)]() mutable { queue_down(std::move(what)); });
  lasting_ref_->target()->obey({.order = Command::Order::flush, .responder = Responder(flushed)});
}

[[gnu::noinline]] bool Actor::queue_last_downs() {
  if (!plans_) return false;
  bool has_queued = false;
  for (const auto& [id, monitor] : plans_->monitors) {
    if (!monitor.other->has_ended()) continue;
    queue_down(monitor.other->down());
    has_queued = true;
  }
  return has_queued;
}

void Actor::demonitor(Target& other) {
  const auto monitor = plans().monitors.extract(other.profile().identity());
  if (!monitor.empty()) caf_actor().demonitor(other.watchable(), monitor.mapped().id);
}

void Actor::notify_stalled(const Stalled& stalled) {
  push_urgent([this, what = Stalled(stalled)]() mutable {
    if (!plans().monitors.contains(what.actor)) return;
    activity_.begin_method("on_stalled");
    behavior_->on_stalled(std::move(what), context_);
  });
}

}  // namespace baton::detail
