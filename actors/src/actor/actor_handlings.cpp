// The messages that an actor keeps in hand beyond a turn, and what it does between messages.

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"

namespace baton::detail {

HandlingPtr Actor::keep_in_hand(Handling::Place place) {
  auto handling = std::make_shared<Handling>();
  handling->place = place;
  handling->deadline = deadline_;
  if (envelope_ != nullptr && !std::exchange(envelope_->is_aside, true)) {
    handling->sender = envelope_->sender;
    handling->is_tell = in_hand_ == InHand::tell;
    handling->is_local = envelope_->counted;
    handling->credit = std::move(envelope_->credit);
    handling->sender_keys = senders_in_hand_.keep();
  }
  handling->call = activity_.keep_method();
  handlings_.add(handling);
  // Only an actor with no free slot can stall, and one that is alone has never been timed.
  if (max_concurrency_ == 1 || !is_full()) {
    handling->credit.set_aside();
  } else {
    filler_ = handling;
    is_filled_locally_ = handling->is_local;
  }
  update_pause();
  return handling;
}

void Actor::release(Handling& handling, bool is_lost) {
  if (is_lost && handling.is_tell) report_lost_tell(refusal());
  if (!is_lost) senders_in_hand_.forget(runtime(), handling.sender_keys);
  // Another thread may be the last to let go of it.
  handling.abandon = nullptr;
  handling.awaited.reset();
  handling.responder = {};
  handling.credit = {};
  activity_.end_kept(handling.call);
  handlings_.remove(handling);
  if (const auto filler = std::exchange(filler_, nullptr)) filler->credit.set_aside();
  is_filled_locally_ = false;
  update_pause();
}

void Actor::update_pause() {
  is_paused_ = is_full() || (is_ending_ && !handlings_.empty());
  if (is_paused_ && plans_ && !plans_->due_timers.empty()) ask_for_side_work();
}

void Actor::go_on_with(std::uint64_t id, UniqueFunction<void(Handling&)> part) {
  push_resumption([this, id, what = std::move(part)] {
    const auto handling = handlings_.find(id);
    if (!handling) return;
    resumed_ = handling.get();
    deadline_ = handling->deadline;
    in_hand_ = handling->is_tell ? InHand::tell : InHand::other;
    // Relaxed, as in `Activity`.
    is_local_in_hand_.store(handling->is_local, std::memory_order_relaxed);
    const Handling::Place place = handling->place;
    const bool threw = !guard([&] { what(*handling); }, &handling->responder);
    resumed_ = nullptr;
    if (threw || (!handling->resume && handling->place == place)) release(*handling, threw);
  });
}

void Actor::push_resumption(Closure closure) {
  auto mail = std::make_unique<ClosureMail>(std::move(closure));
  {
    const std::scoped_lock lock(alert_mutex_);
    if (is_finalized_) return;
    resumptions_.push(std::move(mail));
    alert_ = true;
  }
  poke();
}

void Actor::hand_to_own_thread(Closure closure) {
  push_resumption([this, what = std::move(closure)] {
    in_hand_ = InHand::other;
    guard(what);
  });
}

void Actor::suspend(const std::shared_ptr<ReplySlot>& slot, Responder& responder, bool is_sleep,
                    UniqueFunction<void(Responder&)> resume) {
  Handling& handling = resumed_ != nullptr ? *resumed_ : begin_coroutine(responder);
  handling.resume = std::move(resume);
  handling.awaited = slot;
  handling.is_sleeping = is_sleep;
  if (slot) {
    const auto outer = std::exchange(this_thread.handling, max_concurrency_ == 1 ? 0 : handling.id);
    slot->list_wait(handling.suspension);
    this_thread.handling = outer;
  }
  auto notify = [weak = std::weak_ptr(self()), id = handling.id] {
    const auto actor = weak.lock();
    if (!actor) return;
    actor->go_on_with(id, [raw = actor.get()](Handling& ready) {
      if (ready.responder.is_cancelled()) return raw->unwind_cancelled(ready);
      ready.suspension.end();
      ready.awaited.reset();
      ready.is_sleeping = false;
      std::exchange(ready.resume, nullptr)(ready.responder);
    });
  };
  slot ? slot->on_ready(notify) : notify();
}

Handling& Actor::begin_coroutine(Responder& responder) {
  const auto handling = keep_in_hand(Handling::Place::coroutine);
  handling->responder = std::move(responder);
  handling->responder.on_cancel([weak = std::weak_ptr(self()), id = handling->id] {
    const auto actor = weak.lock();
    if (!actor) return;
    actor->go_on_with(id, [raw = actor.get()](Handling& own) { raw->unwind_cancelled(own); });
  });
  return *handling;
}

void Actor::unwind_cancelled(Handling& handling) {
  handling.suspension.end();
  // A promise of the actor's own may have others to answer to, and is left as it is.
  if (handling.awaited && handling.awaited->is_ask()) handling.awaited->cancel();
  dropping_ = channels::Dropping::cancelled;
  handling.resume = nullptr;
  handling.responder.fail_as_cancelled();
}

std::uint64_t Actor::traced_call() const noexcept {
  if (this_thread.handling != 0) {
    const auto handling = handlings_.find(this_thread.handling);
    return handling ? handling->call.position : 0;
  }
  if (is_on_handler_thread()) return 0;
  return resumed_ != nullptr ? resumed_->call.position : activity_.span().position();
}

bool Actor::is_cancelled() const {
  if (interrupted_) return true;
  if (resumed_ != nullptr) return resumed_->responder.is_cancelled();
  return envelope_ != nullptr && envelope_->responder.is_cancelled();
}

Result<void> Actor::reserve_thread(FunctionRef<HandlerThreads::Host()> make_host) {
  if (!threads_) threads_ = std::make_unique<HandlerThreads>(make_host());
  return threads_->reserve();
}

void Actor::run_on_thread(HandlingPtr handling, HandlerThreads::Work work) {
  threads_->run([actor = self(), own = std::move(handling), what = std::move(work)]() mutable {
    this_thread = {.actor = actor.get(),
                   .interrupted = &actor->interrupted_,
                   .wait_state = &own->wait_state,
                   .handling = own->id};
    auto afterwards = std::exchange(what, nullptr)();
    this_thread = {};
    return afterwards;
  });
}

void Actor::abandon_handlings() {
  const auto all = handlings_.all();
  for (const HandlingPtr& handling : all) {
    if (handling->abandon) handling->abandon(refusal());
    if (wait_was_cut_) {
      has_given_up_ = true;
      dropping_ = channels::Dropping::given_up;
    }
    handling->suspension.end();
    handling->resume = nullptr;
    dropping_ = channels::Dropping::none;
    handling->responder.fail(refusal());
  }
  wake_thread();
  if (const auto own = loop(); own && !all.empty()) guard(own->calls().abandon);
  close_threads();
  for (const HandlingPtr& handling : all) {
    const bool is_cut = wait_was_cut_ && !handling->is_done;
    if (is_cut && handling->is_tell) report_lost_tell(cut_error("a reply"));
    release(*handling, !is_cut && !handling->is_done);
  }
}

void Actor::close_threads() {
  // The exit of its own process ends them, and a supervisor may be waiting for that.
  constexpr std::chrono::seconds kGraceInOwnProcess{2};
  if (!threads_) return;
  const bool has_own_process = profile().id.number == kHosted;
  const std::size_t left =
      threads_->close(has_own_process ? kGraceInOwnProcess : runtime().options().stop_timeout);
  threads_.reset();  // Here, since its host may have the user's objects.
  take_handed_posts();
  if (left == 0) return;
  runtime().log(LogLevel::warning,
                fmt::format("{} is ending, and gave up waiting for {} of its threads",
                            in_quotes(profile().name), left));
}

void Actor::adopt(std::shared_ptr<ActorLoop> loop) {
  const std::scoped_lock lock(alert_mutex_);
  loop_ = std::move(loop);
}

std::shared_ptr<ActorLoop> Actor::loop() {
  const std::scoped_lock lock(alert_mutex_);
  return loop_;
}

bool Actor::needs_loop() const noexcept {
  // Like timers, background tasks would never let a wind-down end.
  return !winding_down_ || !handlings_.empty() || has_promises();
}

void Actor::ask_for_side_work() {
  has_side_work_ = true;
  poke();
}

[[gnu::noinline]] void Actor::do_side_work() {
  has_side_work_ = false;
  if (has_run_on_stop_ || interrupted_) return;
  in_hand_ = InHand::other;
  is_local_in_hand_.store(false, std::memory_order_relaxed);  // As in `Activity`.
  if (plans_ && !plans_->due_timers.empty()) ring_due_timers();
  if (const auto own = loop(); own && own->is_due() && !interrupted_) guard(own->calls().step);
}

}  // namespace baton::detail
