#include "actors/src/actor/actor.hpp"

#include <cxxabi.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <limits>

#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/mailbox/trace_events.hpp"

namespace baton::detail {

Result<void> check(const SpawnOptions& options) {
  if (options.mailbox == 0 || options.mailbox > SpawnOptions::kMaxMailbox) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a mailbox holds from 1 to {} messages, not {}",
                             SpawnOptions::kMaxMailbox, options.mailbox));
  }
  if (options.max_concurrency == 0 || options.max_concurrency > SpawnOptions::kMaxConcurrency) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("max_concurrency is from 1 to {}, not {}",
                             SpawnOptions::kMaxConcurrency, options.max_concurrency));
  }
  if (options.name.size() > SpawnOptions::kMaxNameBytes) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("an actor's name has at most {} bytes, not {}",
                             SpawnOptions::kMaxNameBytes, options.name.size()));
  }
  return {};
}

std::string current_exception_text() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // A cancelled thread has to go on unwinding.
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

void begin_method(Context& context, const char* method) {
  ContextAccess::actor(context).activity().begin_method(method);
}

Actor::Actor(Messaging& messaging, Profile profile, std::unique_ptr<Behavior> behavior,
             std::uint32_t max_concurrency)
    : Mailbox(messaging, std::move(profile)),
      behavior_(std::move(behavior)),
      max_concurrency_(max_concurrency) {
  note_stop_hook();
  poke();  // Attended from the outset, so that nothing schedules it before `start`.
}

void Actor::start() {
  launched_ = true;
  if (profile().on_worker || runtime().scheduler().is_manual()) {
    caf_actor().set_job(self());
    return attend();
  }
  auto started = runtime().threads().start([actor = self()] { actor->run_alone(); });
  if (started.is_err()) finalize({.cause = Cause::error, .text = started.error().message()});
}

void Actor::run_here() {
  launched_ = true;
  run_alone();
}

[[gnu::flatten]] void Actor::attend() {
  if (!launched_) return;
  Scheduler& scheduler = runtime().scheduler();
  if (profile().on_worker && scheduler.keep(caf_actor())) return;
  if (profile().on_worker || scheduler.is_manual()) return caf_actor().schedule();
  due_ = true;
  due_notifier_.notify(runtime().futex());
}

void Actor::run_alone() {
  while (run(std::numeric_limits<std::size_t>::max()) != Status::done) {
    runtime().scheduler().wait(due_notifier_, kNever,
                               [&](bool /*last*/) { return due_ && due_.exchange(false); });
  }
}

[[gnu::flatten]] Job::Status Actor::run(std::size_t budget) {
  const ThisThread outer = this_thread;
  this_thread.actor = this;
  this_thread.interrupted = &interrupted_;
  this_thread.wait_state = &wait_state_;
  this_thread.handling = 0;
  if (!profile().on_worker) this_thread.worker_of = nullptr;
  auto status = Status::again;
  for (std::size_t turns = 0; turns < budget && status == Status::again; ++turns)
    status = turn(turns);
  this_thread = outer;
  return status;
}

[[gnu::noinline]] void Actor::run_on_start() {
  activity_.begin_method("on_start");
  guard([&] { behavior_->on_start(context_).unwrap(); });
  note_stop_hook();
}

[[gnu::noinline]] void Actor::attend_to_outbox() {
  // One that takes messages meanwhile would try each of its full targets for each of them.
  const bool may_send = may_have_room_.exchange(false) || !blocked_ || outbox_.empty();
  if (may_send || bound_override() == nullptr) flush_outbox();
  if (outbox_.empty()) alert_ = true;  // An order to stop may have been waiting for that.
}

Job::Status Actor::turn(std::size_t turns) {
  if (!std::exchange(started_, true)) run_on_start();
  if (alert_ && attend_to_alerts()) return behavior_ ? Status::again : Status::done;
  if (has_side_work_) do_side_work();
  if (!outbox_.empty() || blocked_) attend_to_outbox();
  if (alert_) return Status::again;
  if ((draining_ || !is_referenced()) && has_run_out()) [[unlikely]] {
    if (queue_last_downs()) return Status::again;
    finalize(why_run_out());
    return behavior_ ? Status::again : Status::done;
  }
  const auto [mail, idle] =
      outbox_.empty() && !is_overdrawn() ? pop(is_paused_ || is_retiring_) : pop_while_blocked();
  if (idle) return Status::idle;  // Another thread may be running the actor already.
  if (!mail) return Status::again;
  // What the last handler scheduled must not wait for all of this actor's mail.
  if (turns != 0) runtime().scheduler().share_work();
  handle(*mail);
  return Status::again;
}

bool Actor::is_overdrawn() {
  BoundOverride* granted = bound_override();
  return granted != nullptr && granted->may_be_overdrawn() && granted->is_overdrawn(self());
}

[[gnu::noinline]] Mailbox::Popped Actor::pop_while_blocked() {
  if (std::exchange(has_run_, false))
    outbox_.empty() ? bound_override()->renew_wait() : outbox_.renew_wait();
  if (bound_override() == nullptr || is_paused_ || is_stopping() || has_run_on_stop_)
    return pop(true);
  const auto [senders, is_new] = bound_override()->admitted(outbox_.size());
  return senders == nullptr ? pop(true) : pop_from(*senders, is_new);
}

/// Does the most pressing thing. False if there is none.
[[gnu::noinline]] bool Actor::attend_to_alerts() {
  std::unique_lock lock(alert_mutex_);
  const auto has_finished = [&] {
    return handlings_.empty() && outbox_.empty() && !(is_retiring_ && stays_before_restart());
  };
  if (ending_ && (interrupted_ || has_finished())) {
    const auto reason = *ending_;
    lock.unlock();
    finalize(reason);
    return true;
  }
  if (has_run_on_stop_) return alert_ = false;
  if (ending_ && !std::exchange(is_ending_, true)) update_pause();
  if (const auto next = resumptions_.pop()) {
    lock.unlock();
    static_cast<ClosureMail&>(*next).closure();
    return true;
  }
  // With one slot, nothing else runs while a handler is suspended.
  if (max_concurrency_ == 1 && !handlings_.empty()) return alert_ = false;
  const auto mail = urgent_.pop();
  alert_ = mail != nullptr;
  lock.unlock();
  if (mail) handle(*mail);
  return mail != nullptr;
}

bool Actor::stays_before_restart() {
  if (!has_put_off_ || has_run_on_stop_ || put_off_timers().empty()) return awaits_replies();
  urgent_.push(std::make_unique<ClosureMail>([this] { ring_what_was_put_off(); }));
  return true;
}

/// For one that is draining, or has lost its refs.
[[gnu::noinline]] bool Actor::has_run_out() {
  if (!streams_.empty()) return false;
  if (!handlings_.empty() || !outbox_.empty()) return false;
  if (!draining_ && (forwards_ != 0 || (plans_ && plans_->commitments != 0))) return false;
  if (!is_empty()) return false;
  if (has_put_off_ && !put_off_timers().empty()) {
    push_closure([this] { ring_what_was_put_off(); });  // A batch may ask in its turn.
    return false;
  }
  return draining_ ? !stays_for_replies() : !stays_for_promises();
}

[[gnu::noinline]] Reason Actor::why_run_out() {
  const std::scoped_lock lock(alert_mutex_);
  return drained_for_;
}

void Actor::drain_for(Reason reason) {
  {
    const std::scoped_lock lock(alert_mutex_);
    drained_for_ = std::move(reason);
  }
  obey({.order = Command::Order::drain});
}

void Actor::handle(Mail& mail) {
  // Relaxed, as in `Activity`.
  sender_in_hand_.store(mail.sender, std::memory_order_relaxed);
  is_local_in_hand_.store(mail.counted, std::memory_order_relaxed);
  Envelope* envelope = mail.envelope();
  if (envelope == nullptr) {
    in_hand_ = InHand::other;
    guard(static_cast<ClosureMail&>(mail).closure);
    return;
  }
  if (envelope->responder.is_cancelled()) [[unlikely]] {
    return envelope->responder.fail_as_cancelled();
  }
  if (envelope->responder.deadline()) [[unlikely]] {
    if (auto error = expire(envelope->responder.deadline_time())) {
      return envelope->responder.fail(*std::move(error));
    }
    deadline_ = envelope->responder.deadline();
  }
  if (profile().id.number == kHosted && !envelope->references().empty()) {
    senders_in_hand_.note(runtime(), *envelope);
  }
  if (envelope->trace_flow != 0) activity_.take_flow(*envelope);
  const bool is_tell = !envelope->responder;
  in_hand_ = is_tell ? InHand::tell : InHand::other;
  if (envelope->credit.is_kept() && !behavior_->sets_messages_aside()) envelope->credit.begin();
  envelope_ = envelope;
  const bool threw = !guard(
      [&] {
        const auto handled = behavior_->handle(*envelope, context_);
        if (handled.is_err()) refuse(*envelope, is_tell, handled.error());
      },
      &envelope->responder);
  envelope_ = nullptr;
  if (threw && is_tell && !envelope->is_aside) report_lost_tell(refusal());
}

[[gnu::noinline]] void Actor::refuse(Envelope& envelope, bool is_tell, const Error& why) {
  const auto error = why.context(in_quotes(profile().name));
  if (is_tell) report_lost_tell(error);
  envelope.responder.fail(error);
}

[[gnu::noinline]] void Actor::report_lost_tell(const Error& error) {
  if (profile().counts_losses) runtime().losses().report(profile().name, 1, error.message());
}

bool Actor::guard(FunctionRef<void()> user_code, Responder* asker) {
  bool returned = false;
  activity_.begin();
  try {
    user_code();
    returned = true;
  } catch (...) {
    returned = deal_with_exception(asker);
  }
  if (deadline_) deadline_.reset();
  has_run_ = true;
  if (sleeps_while_blocked_) sleeps_while_blocked_ = false;
  if (!senders_in_hand_.empty()) [[unlikely]] {
    const bool are_lost = failure().has_value() || dropping_ != channels::Dropping::none;
    senders_in_hand_.settle(runtime(), are_lost);
  }
  dropping_ = channels::Dropping::none;
  if (freshness_ != Freshness::stale || winding_down_) [[unlikely]] {
    outdate_notes();
  }
  activity_.end_method();
  activity_.end();
  return returned;
}

[[gnu::noinline]] bool Actor::deal_with_exception(Responder* asker) {
  if (const auto error = excused_exception()) return excuse(*error, asker);
  Reason reason{.cause = Cause::error, .text = current_exception_text()};
  const auto error = ended_error(reason);
  close(error);
  if (asker != nullptr) asker->fail(error);
  request_end(std::move(reason), true);
  return false;
}

[[gnu::noinline]] std::optional<Reason> Actor::failure() {
  if (!interrupted_) return std::nullopt;
  const std::scoped_lock lock(alert_mutex_);
  return ending_ && !ending_->is_normal() ? ending_ : std::nullopt;
}

Timeout Actor::time_left() const {
  return runtime().timers().left_until(deadline_ ? deadline_->time() : kNever);
}

[[gnu::noinline]] std::optional<Error> Actor::expire(Deadline deadline) const {
  if (!runtime().timers().has_passed(deadline)) return std::nullopt;
  runtime().count_expired();
  return Error(ErrorKind::timed_out,
               fmt::format("timed out waiting for a reply from {}, which had not begun the ask",
                           in_quotes(profile().name)));
}

void Actor::obey(Command command) {
  switch (command.order) {
    case Command::Order::drain:
      close(draining_error());
      draining_ = true;
      streams_.for_each([](OpenStream& stream) { stream.note_drain(); });
      return poke();
    case Command::Order::retire:
    case Command::Order::replace:
      is_replaced_ = true;
      [[fallthrough]];
    case Command::Order::stop:
      is_retiring_ = command.order == Command::Order::retire;
      close_for({});
      return request_end({}, false);
    case Command::Order::kill:
      return abort({.cause = Cause::killed});
    case Command::Order::hold:
    case Command::Order::lease:
    case Command::Order::probe:
      return push_urgent(
          [to = std::move(command.responder)]() mutable { answer(to, std::monostate{}); });
    case Command::Order::news:
    case Command::Order::link:
    case Command::Order::trace:
    case Command::Order::flush:
      return Mailbox::obey(std::move(command));
  }
}

void Actor::wake() {
  may_have_room_ = true;
  poke();
  if (sleeps_while_blocked_) wake_thread();
}

void Actor::wake_thread() {
  runtime().futex().wake_all(~NodeFutex::kWorkers);
  wait_state_.wake_elsewhere();
  for (const HandlingPtr& handling : handlings_.all()) handling->wait_state.wake_elsewhere();
}

bool Actor::has_local_work() {
  if (is_stopping()) return false;
  return backlog() != 0 || is_filled_locally_ || (is_local_in_hand_ && activity_.read().in_handler);
}

void Actor::abort(Reason reason) {
  // The process exists for this actor alone, and its handler may never return.
  if (reason.cause == Cause::killed && profile().id.number == kHosted) ::kill(::getpid(), SIGKILL);
  request_end(std::move(reason), true);
  if (profile().on_worker) return;
  wake_thread();
  if (const auto own = loop()) own->calls().on_abort->wake();
}

void Actor::request_end(Reason reason, bool at_once) {
  {
    const std::scoped_lock lock(alert_mutex_);
    if (!ending_ || ending_->is_normal()) ending_ = std::move(reason);
    if (at_once) interrupted_ = true;
    alert_ = true;
  }
  streams_.for_each(
      [&](OpenStream& stream) { stream.cut(ended_error(failure().value_or(Reason{}))); });
  poke();
}

[[gnu::noinline]] void Actor::finalize(const Reason& reason) {
  close_for(reason);
  if (!handlings_.empty() || threads_) abandon_handlings();
  streams_.for_each([&](OpenStream& stream) { guard([&] { stream.close(); }); });
  if (started_ && !std::exchange(has_run_on_stop_, true)) {
    if (winding_down_ && reason.is_normal()) finish_callbacks();
    in_hand_ = InHand::other;
    is_in_on_stop_ = true;
    activity_.begin_method("on_stop");
    guard([&] { behavior_->on_stop(reason, context_); });
    is_in_on_stop_ = false;
  }
  if (!outbox_.empty()) flush_outbox();
  // What `on_stop` has sent leaves the outbox first, and then this is called again.
  if (!outbox_.empty() && (winding_down_ || lasting_ref_) && !interrupted_)
    return request_end(reason, false);

  std::unique_lock lock(alert_mutex_);
  const Reason last = reason.is_normal() && ending_ ? *ending_ : reason;  // `on_stop` may throw.
  is_finalized_ = true;
  auto urgent = std::move(urgent_);
  auto resumptions = std::move(resumptions_);
  const auto own_loop = std::move(loop_);
  lock.unlock();
  urgent = {};
  resumptions = {};
  if (own_loop) own_loop->close();
  drop_users_objects(last);
  if (!outbox_.empty()) abandon_outbox(ended_error(last));
  flush_outbox();
  if (last.cause == Cause::error) {
    runtime().log(LogLevel::error, to_string(Down{profile().id, profile().name, last}));
  }
  if (Forwarder* to = keeper()) hand_mail_to(*to);
  lasting_ref_.reset();
  if (tracing::is_recording()) tracing::record_end(*this, last);
  finish(last);
}

void Actor::drop_users_objects(const Reason& reason) {
  using channels::Dropping;
  const auto unanswered = callbacks_for_asks();
  if (reason.is_normal() && (is_replaced_ || draining_)) {
    runtime().losses().report(
        profile().name, unanswered,
        fmt::format("it was {}, and did not wait for the replies to its callbacks",
                    is_replaced_ ? "restarted" : "drained"));
  }
  dropping_ = unanswered != 0 && !is_replaced_ ? Dropping::given_up : dropping_at_end();
  drop_plans();
  dropping_ = dropping_at_end();
  if (bound_override() != nullptr) bound_override()->on_actor_ended();
  behavior_.reset();
  dropping_ = Dropping::none;
}

channels::Dropping Actor::dropping_at_end() const noexcept {
  if (is_replaced_) return channels::Dropping::restarted;
  return has_given_up_ ? channels::Dropping::given_up : channels::Dropping::none;
}

Forwarder* Actor::keeper() const {
  return lasting_ref_ ? dynamic_cast<Forwarder*>(lasting_ref_->target().get()) : nullptr;
}

void Actor::hand_mail_to(Forwarder& keeper) {
  if (!is_closed()) close_for({.cause = Cause::killed});
  MailQueue messages;
  for (auto all = take_all(); auto mail = all.pop();) {
    if (mail->envelope() != nullptr) messages.push(std::move(mail));
  }
  keeper.take_back(std::move(messages));
}

void Actor::push_closure(Closure closure) {
  push_uncounted(std::make_unique<ClosureMail>(std::move(closure)));
}

void Actor::push_urgent(Closure closure) {
  {
    const std::scoped_lock lock(alert_mutex_);
    if (is_finalized_) return;
    urgent_.push(std::make_unique<ClosureMail>(std::move(closure)));
    alert_ = true;
  }
  poke();
}

StrongRefPtr Actor::strong_ref_self(const void* type) {
  if (type != nullptr && behavior_ && type != behavior_->type()) {
    throw Error(ErrorKind::type_mismatch,
                in_quotes(profile().name) + " asked for a ref to itself as another type");
  }
  if (interrupted_ && is_on_handler_thread()) return resurrect();  // It may have been left behind.
  return lasting_ref_ ? lasting_ref_ : resurrect();
}

std::shared_ptr<Actor> Actor::self() { return std::static_pointer_cast<Actor>(shared_from_this()); }

}  // namespace baton::detail
