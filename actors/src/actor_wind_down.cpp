// An actor's part in a wind-down: saying what it does, and giving up what cannot be finished.

#include "actors/src/actor.hpp"
#include "actors/src/core.hpp"
#include "actors/src/this_thread.hpp"

namespace baton::detail {

std::uint64_t number_of_this_actor(const Core& core) noexcept {
  const Actor* actor = this_thread.actor;
  return actor != nullptr && &actor->core() == &core ? actor->profile().id.number : 0;
}

MailboxStatus Actor::status(bool recheck) {
  using State = MailboxStatus::State;
  if (recheck) wait_state_.ask_to_recheck();
  // The state is read before the counters: whatever changes it afterwards moves one of them.
  const auto handler = activity_.read();
  // On a manual node, a handler that has begun is further down the stack of the thread that asks.
  const bool is_below = handler.in_handler && core().scheduler().is_manual();
  const bool is_asleep = wait_state_.is_asleep();
  const auto [is_attended, pokes] = attendance();
  const bool is_running = (is_attended && !is_asleep && !is_below) || is_sleeping_;
  const bool is_in_handler = (handler.in_handler || is_awaiting_) && !is_below;
  const std::uint64_t unsent = unsent_;

  auto status = Mailbox::status(recheck);
  status.kind = is_supervisor_ ? MailboxStatus::Kind::supervisor : MailboxStatus::Kind::actor;
  if (is_in_handler || is_asleep || unsent + status.backlog != 0) status.state = State::waiting;
  if (is_running) status.state = State::running;
  status.activity += pokes + wait_state_.wakes();
  status.backlog += unsent + (is_in_handler || is_running ? 1 : 0);
  if (is_in_handler) status.in_handler_for = handler.age;
  status.has_rechecked = !is_asleep || wait_state_.has_rechecked();
  status.expects_replies = callbacks_ != 0;
  status.is_winding_down = winding_down_;
  status.sent_to = sent_to_;
  status.stop_hook = is_supervisor_ ? 0 : stop_hook_.load();
  return status;
}

void Actor::note_stop_hook() {
  const auto name = behavior_->stop_hook();
  if (!name.empty()) stop_hook_ = std::hash<std::string_view>()(name) | 1;
}

void Actor::begin_wind_down() {
  if (winding_down_.exchange(true) || !has_put_off_) return;
  push_errand([this] { ring_what_was_put_off(); });
}

void Actor::ring_what_was_put_off() {
  std::vector<std::uint64_t> due;
  for (const auto& [id, timer] : plans().timers) {
    if (timer.is_put_off) due.push_back(id);
  }
  for (const auto id : due) ring(id);
}

void Actor::cut_wait() {
  if (is_awaiting_ || activity_.read().in_handler) {
    wait_was_cut_ = true;
    return is_awaiting_ ? abort({}) : wait_state_.cut();
  }
  if (unsent_ == 0) return;
  outbox_is_cut_ = true;
  wake();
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
  if (asker != nullptr) asker->fail(error);
  core().log(LogLevel::info, error.context(in_quotes(profile().name)).message());
  // The first ends a loop that was meant to last as long as the program, and the mail behind it may
  // yet be handled. Another shows that it cannot be.
  if (!std::exchange(was_excused_, true) && !interrupted_) return true;
  obey({.order = Command::Order::stop});
  return false;
}

}  // namespace baton::detail
