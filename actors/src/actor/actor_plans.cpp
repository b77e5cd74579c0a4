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
  if (is_on_handler_thread()) {
    return hand_to_own_thread([this, slot, what = std::move(closure), echoes]() mutable {
      when_ready(slot, std::move(what), echoes);
    });
  }
  const auto id = ++last_plan_;
  plans().continuations.emplace(id, Continuation{std::move(closure), echoes ? echoes : slot});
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

TimerId Actor::start_timer(Timeout delay, bool repeat, Closure closure) {
  const auto id = ++last_plan_;
  if (is_on_handler_thread()) {
    hand_to_own_thread([this, id, delay, repeat, what = std::move(closure)]() mutable {
      add_timer(id, delay, repeat, std::move(what));
    });
  } else {
    add_timer(id, delay, repeat, std::move(closure));
  }
  return TimerId{id};
}

void Actor::add_timer(std::uint64_t id, Timeout delay, bool repeat, Closure closure) {
  using std::chrono::nanoseconds;
  const auto period =
      repeat ? std::max<nanoseconds>(delay.length(), Scheduler::kTick) : nanoseconds(0);
  Timers::Key key;
  if (repeat || delay.length().count() != 0) {
    key = arm(id, runtime().timers().deadline_after(repeat ? period : delay));
  } else if (max_concurrency_ == 1) {
    push_closure([this, id] { ring(id); });
  } else {
    note_due(id);
  }
  plans().timers.emplace(id, Timer{key, period, std::move(closure), false, !repeat});
  if (!repeat) ++plans_->commitments;
}

TimerId Actor::put_off(Timeout delay, Closure closure) {
  if (!has_put_off_) has_put_off_ = true;
  if (winding_down_) delay = kNoWait;
  if (delay.is_never()) {
    const auto id = ++last_plan_;
    plans().timers.emplace(id, Timer{.closure = std::move(closure), .is_put_off = true});
    return TimerId{id};
  }
  const auto id = start_timer(delay, false, std::move(closure));
  plans_->timers.at(static_cast<std::uint64_t>(id)).is_put_off = true;
  ++put_off_for_a_time_;
  return id;
}

Timers::Key Actor::arm(std::uint64_t id, Deadline due) {
  return runtime().timers().at(due, [actor = self(), id] {
    if (actor->max_concurrency_ == 1) {
      return actor->push_closure([raw = actor.get(), id] { raw->ring(id); });
    }
    actor->push_resumption([raw = actor.get(), id] { raw->note_due(id); });
  });
}

// A timer follows the mail, unless the mailbox is paused: the handlers may be waiting for it.
void Actor::note_due(std::uint64_t id) {
  plans().due_timers.insert(id);
  if (is_paused_) return ask_for_side_work();
  push_closure([this, id] {
    if (plans_->due_timers.erase(id) != 0) ring(id);
  });
}

void Actor::ring_due_timers() {
  for (const std::uint64_t id : std::exchange(plans_->due_timers, {})) {
    const auto timer = plans_->timers.find(id);
    if (timer == plans_->timers.end() || interrupted_) continue;
    if (timer->second.is_put_off || !is_paused_) {
      push_closure([this, id] { ring(id); });  // A batch needs a slot.
    } else {
      guard([&] { ring(id); });
    }
  }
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
  if (is_on_handler_thread()) return hand_to_own_thread([this, id] { cancel_timer(id); });
  const auto timer = plans().timers.extract(static_cast<std::uint64_t>(id));
  if (timer.empty()) return;
  runtime().timers().cancel(timer.mapped().key);
  if (!timer.mapped().is_commitment) return;
  --plans_->commitments;
  if (timer.mapped().is_put_off) --put_off_for_a_time_;
}

void Actor::monitor(const std::shared_ptr<Target>& other) {
  if (is_on_handler_thread()) return hand_to_own_thread([this, other] { monitor(other); });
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
  if (is_on_handler_thread()) {
    return hand_to_own_thread([this, kept = other.shared_from_this()] { demonitor(*kept); });
  }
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
