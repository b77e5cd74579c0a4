// An actor's part in a wind-down: saying what it does, and giving up what cannot be finished.

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"

namespace baton::detail {
namespace {

/// A callback may ask again whenever it fails. After this many cuts, it runs as the actor stops.
constexpr std::uint8_t kMostCallbackCuts = 2;

constexpr auto kIsForAsk = [](const auto& callback) {
  const auto slot = callback.second.awaited.lock();
  return slot && slot->is_ask();
};

}  // namespace

bool Actor::has_reached_stop_hook() const {
  // A server's handlers always return, so it is as good as there.
  return is_server_ || (is_in_on_stop_ && runs_users_code());
}

MailboxStatus Actor::status(bool recheck) {
  using State = MailboxStatus::State;
  if (recheck) wait_state_.ask_to_recheck();
  const bool has_promised = has_promises() && !promises_are_cut_;
  const bool has_callbacks = callbacks_ != 0 && runs_users_code();
  const bool has_forwarded = forwards_ != 0 && !forwards_are_cut_;
  if (has_promised || has_callbacks) ask_for_notes(has_promised);
  // The state is read before the counters: whatever changes it afterwards moves one of them.
  const bool has_open_batch = put_off_for_a_time_ != 0 && !winding_down_;
  const auto handler = activity_.read();
  // On a manual node, a handler that has begun is further down the stack of the thread that asks.
  const bool is_below = handler.in_handler && runtime().scheduler().is_manual();
  const bool is_asleep = wait_state_.is_asleep();
  const auto [is_attended, pokes] = attendance();
  const bool is_running = is_attended && !is_asleep && !is_below;
  const bool is_in_handler = (handler.in_handler || !handlings_.empty()) && !is_below;
  const std::uint64_t unsent = unsent_;

  auto status = Mailbox::status(recheck);
  status.kind = is_supervisor_ ? MailboxStatus::Kind::supervisor : MailboxStatus::Kind::actor;
  if (is_in_handler || is_asleep || unsent + status.backlog != 0) status.state = State::waiting;
  if (is_running) status.state = State::running;
  status.activity += pokes + wait_state_.wakes() + promises_settled_;
  status.backlog += unsent + std::max(handlings_.size(), is_in_handler || is_running ? 1U : 0U);
  if (is_in_handler) status.in_handler_for = handler.age;
  status.has_rechecked = !is_asleep || wait_state_.has_rechecked();
  status.expects_replies = callbacks_ != 0 || has_forwarded;
  status.is_winding_down = winding_down_;
  status.sent_to = sent_to_;
  status.stop_hook = is_supervisor_ ? 0 : stop_hook_.load();
  if (status.stop_hook != 0) status.is_in_stop_hook = has_reached_stop_hook();
  status.is_server = is_server_;
  status.has_promises = has_promised;
  status.lists_threads = lists_threads_;
  status.is_cuttable = has_forwarded || (has_callbacks && callback_cuts_ < kMostCallbackCuts);
  add_notes(status);
  add_handlings(status, recheck);
  status.is_answering |= has_open_batch;
  return status;
}

void Actor::add_handlings(MailboxStatus& status, bool recheck) {
  const auto own = loop();
  const bool has_events = own && needs_loop() && own->has_events();
  const auto state = own ? own->state() : ActorLoop::State::idle;
  // A task in the background may have the promise.
  status.is_answering |= status.has_promises && (has_events || state == ActorLoop::State::working);
  status.expects_replies |= status.has_promises && state == ActorLoop::State::awaits_baton;
  bool is_running = false;
  for (const HandlingPtr& handling : handlings_.all()) {
    WaitState& thread = handling->wait_state;
    switch (handling->place.load()) {
      case Handling::Place::coroutine:
        is_running |= handling->is_sleeping;
        break;
      case Handling::Place::loop:
        is_running |= has_events || state != ActorLoop::State::awaits_baton;
        break;
      case Handling::Place::thread:
        if (recheck) thread.ask_to_recheck();
        is_running |= !thread.is_asleep();
        status.has_rechecked &= !thread.is_asleep() || thread.has_rechecked();
        break;
    }
    status.activity += thread.wakes();
  }
  status.activity += handlings_.past_wakes();
  if (is_running) status.state = MailboxStatus::State::running;
}

bool Actor::begin_owing(Owed reply) noexcept {
  if (!runs_users_code()) return false;
  const bool is_promise = reply == Owed::promise;
  // A reply that is passed on needs the actor only if its way back ends with this process.
  if (!is_promise && profile().id.number != kHosted) return false;
  ++(is_promise ? promises_made_ : forwards_);
  if (auto& are_cut = is_promise ? promises_are_cut_ : forwards_are_cut_) are_cut = false;
  return true;
}

void Actor::end_owing(Owed reply) noexcept {
  if (reply == Owed::promise) {
    ++promises_settled_;
    return;
  }
  if (--forwards_ != 0 || inherited()) return;
  if (is_retiring_) return push_urgent([] {});
  if (draining_ || !is_referenced()) poke();
}

std::size_t Actor::callbacks_for_asks() const {
  if (callbacks_ == 0 || !runs_users_code() || is_supervisor_) return 0;
  return std::ranges::count_if(plans_->continuations, kIsForAsk);
}

bool Actor::awaits_replies() const {
  if ((forwards_ == 0 && callbacks_ == 0) || !runs_users_code() || is_supervisor_) return false;
  return forwards_ != 0 || std::ranges::any_of(plans_->continuations, kIsForAsk);
}

bool Actor::stays_for_replies() {
  if (!awaits_replies()) return false;
  if (winding_down_) return true;  // The wind-down decides.
  const Timeout limit = runtime().options().stop_timeout;
  if (!plans().drains_until) {
    plans_->drains_until = runtime().timers().deadline_after(limit);
    start_timer(limit, false, [] {});
  }
  if (!runtime().timers().has_passed(*plans_->drains_until)) return true;
  has_given_up_ = true;
  runtime().log(
      LogLevel::warning,
      fmt::format("gave up waiting for {}, which is drained and awaits a reply (stop_timeout)",
                  in_quotes(profile().name)));
  return false;
}

bool Actor::stays_for_promises() {
  constexpr std::chrono::milliseconds kLookAgain{20};  // No event announces a thread's death.
  if (!has_promises()) return false;
  if (winding_down_) return true;                    // The wind-down decides.
  if (!guard([&] { list_threads(); })) return true;  // It ends for that failure.
  UserThreads& threads = runtime().scheduler().user_threads();
  const auto own = loop();
  const bool has_tasks = own && (own->has_events() || own->state() != ActorLoop::State::idle);
  const bool has_threads = threads.has_started_any() || may_have_new_threads() ||
                           (!lists_threads_ && threads.has_unknown());
  if (!has_threads && !has_tasks) return false;
  auto& until = plans().stays_until;
  if (!until) until = runtime().timers().deadline_after(runtime().options().stop_timeout);
  if (runtime().timers().has_passed(*until)) {
    runtime().log(
        LogLevel::warning,
        fmt::format("gave up waiting for {}, which has a deferred reply and no refs (stop_timeout)",
                    in_quotes(profile().name)));
    return false;
  }
  start_timer(kLookAgain, false, [] {});
  return true;
}

void Actor::list_threads() {
  deaths_when_listed_ = runtime().scheduler().user_threads().deaths();
  behavior_->list_threads();
}

bool Actor::may_have_new_threads() const {
  return lists_threads_ && deaths_when_listed_ != runtime().scheduler().user_threads().deaths();
}

Actor::Notes& Actor::notes() {
  if (!notes_) notes_ = std::make_unique<Notes>();
  return *notes_;
}

void Actor::ask_for_notes(bool has_promised) {
  const bool even_if_fresh = has_promised && may_have_new_threads();
  auto outdated =
      even_if_fresh && freshness_ == Freshness::fresh ? Freshness::fresh : Freshness::stale;
  if (freshness_.compare_exchange_strong(outdated, Freshness::asked_for)) {
    push_urgent([this] { take_notes(); });
  }
}

void Actor::take_notes() {
  freshness_ = Freshness::being_taken;
  if (has_promises()) list_threads();
  Notes taken;
  for (const auto& [id, callback] : plans().continuations) {
    const auto slot = callback.awaited.lock();
    if (slot && slot->source() != nullptr)
      taken.awaited_by_callbacks.push_back(slot->source()->profile().id);
  }
  const auto limit = runtime().timers().deadline_after(runtime().options().stop_timeout);
  taken.has_single_timer = std::ranges::any_of(plans().timers, [&](const auto& entry) {
    return entry.second.is_commitment && entry.second.key.first < limit;
  });
  const std::scoped_lock lock(alert_mutex_);
  notes() = std::move(taken);
}

[[gnu::noinline]] void Actor::outdate_notes() {
  if (winding_down_ && needs_loop()) {  // That may be new, and the loop's events were ignored.
    if (const auto own = loop(); own && own->is_due()) ask_for_side_work();
  }
  const Freshness was = freshness_;
  if (was == Freshness::fresh) freshness_ = Freshness::stale;
  if (was == Freshness::being_taken) freshness_ = Freshness::fresh;
  if (was == Freshness::being_taken) return;
  const std::scoped_lock lock(alert_mutex_);
  notes_.reset();
}

void Actor::add_notes(MailboxStatus& status) {
  const std::scoped_lock lock(alert_mutex_);
  if (!notes_) return;
  if (status.state == MailboxStatus::State::idle) {
    status.awaits = notes_->awaited_by_callbacks;
    status.is_answering = status.has_promises && notes_->has_single_timer;
  }
}

void Actor::fail_callbacks() {
  for (const auto& [id, callback] : plans().continuations) {
    if (const auto slot = callback.awaited.lock()) slot->cut();
  }
}

void Actor::finish_callbacks() {
  if (callbacks_ == 0 || !runs_users_code()) return;
  fail_callbacks();
  // Not those that they add.
  const std::uint64_t last = last_plan_;
  const auto& all = plans_->continuations;
  while (!all.empty() && all.begin()->first <= last) {
    if (!guard([&] { run_callback(all.begin()->first); })) return;
  }
}

void Actor::note_stop_hook() {
  if (behavior_->lists_threads()) lists_threads_ = true;
  const auto name = behavior_->stop_hook();
  if (!name.empty()) stop_hook_ = std::hash<std::string_view>()(name) | 1;
}

void Actor::begin_wind_down() {
  if (winding_down_.exchange(true)) return;
  streams_.for_each([](OpenStream& stream) { stream.note_wind_down(); });
  if (has_put_off_) push_closure([this] { ring_what_was_put_off(); });
}

std::vector<std::uint64_t> Actor::put_off_timers() const {
  std::vector<std::uint64_t> ids;
  for (const auto& [id, timer] : plans_->timers) {
    if (timer.is_put_off) ids.push_back(id);
  }
  return ids;
}

void Actor::ring_what_was_put_off() {
  for (const auto id : put_off_timers()) ring(id);
}

void Actor::cut_handlings() {
  bool is_on_loop = false;
  for (const HandlingPtr& handling : handlings_.all()) {
    if (handling->place == Handling::Place::coroutine) return abort({});
    is_on_loop |= handling->place == Handling::Place::loop;
    if (handling->wait_state.is_asleep()) handling->wait_state.cut();
  }
  if (!is_on_loop) return;
  hand_to_own_thread([this] {
    if (const auto own = loop()) own->calls().cut();
  });
}

void Actor::cut_wait() {
  if (is_handling()) {
    wait_was_cut_ = true;
    if (activity_.read().in_handler) wait_state_.cut();
    return cut_handlings();
  }
  if (unsent_ != 0) {
    outbox_is_cut_ = true;
    return wake();
  }
  if (callbacks_ != 0 && runs_users_code() && callback_cuts_ < kMostCallbackCuts) {
    ++callback_cuts_;
    return push_urgent([this] { fail_callbacks(); });
  }
  promises_are_cut_ = forwards_are_cut_ = true;
}

bool Actor::is_killed() {
  const std::scoped_lock lock(alert_mutex_);
  return ending_ && ending_->cause == Cause::killed;
}

bool Actor::was_stopped() {
  const std::scoped_lock lock(alert_mutex_);
  return ending_.has_value();
}

bool Actor::is_excused(const Error& error) {
  if (error.kind() != ErrorKind::closed) return false;
  // An actor whose wait was cut passes the error on to whoever had asked it.
  if (winding_down_ && (wait_was_cut_ || is_cut_error(error))) return true;
  const std::scoped_lock lock(alert_mutex_);
  return interrupted_ && ending_ && ending_->is_normal();
}

std::optional<Error> Actor::excused_exception() {
  try {
    throw;
  } catch (const Error& error) {
    if (is_excused(error)) return error;
  } catch (...) {
    static_cast<void>(current_exception_text());  // It lets a cancelled thread go on unwinding.
  }
  return std::nullopt;
}

bool Actor::excuse(const Error& error, Responder* asker) {
  wait_was_cut_ = false;
  has_given_up_ = true;
  dropping_ = channels::Dropping::given_up;
  if (asker != nullptr) asker->fail(error);
  const std::string why(error.message().substr(0, error.message().find('\n')));  // No traceback.
  const auto given_up = fmt::format("{} gave up a handler: {}", in_quotes(profile().name), why);
  if (in_hand_ == InHand::callback) {
    if (!std::exchange(has_logged_callback_, true)) runtime().log(LogLevel::warning, given_up);
    return true;
  }
  if (in_hand_ == InHand::other) runtime().log(LogLevel::info, given_up);
  // The first ends a loop that was meant to last as long as the program, and the mail behind it may
  // yet be handled. Another shows that it cannot be.
  if (!std::exchange(was_excused_, true) && !interrupted_) {
    if (in_hand_ == InHand::tell) report_lost_tell(Error("its handler was given up: " + why));
    return true;
  }
  obey({.order = Command::Order::stop});
  return false;
}

}  // namespace baton::detail
