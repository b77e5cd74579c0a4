#include "actors/src/supervision/supervised_ref.hpp"

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/trace_events.hpp"
#include "actors/src/remote/proxy.hpp"

namespace baton::detail {

// Not `is_actor`: the incarnation is what is counted and may stall. `on_worker` has a frame wake a
// worker, which can run the incarnation too.
SupervisedRef::SupervisedRef(Messaging& messaging, const SpawnOptions& options,
                             const std::string& name)
    : Forwarder(messaging, {.name = name.substr(0, SpawnOptions::kMaxNameBytes),
                            .capacity = options.mailbox,
                            .overflow = options.overflow,
                            .on_worker = true,
                            .counts_losses = true}) {}

bool SupervisedRef::attach(StrongRefPtr incarnation) {
  if (auto* proxy = dynamic_cast<Proxy*>(incarnation->target().get())) {
    proxy->keep_messages_for(std::static_pointer_cast<SupervisedRef>(shared_from_this()));
  }
  std::unique_lock lock(state_mutex_);
  if (dismissal_) return false;
  incarnation_ = incarnation;
  const auto former = exchange_destination(std::move(incarnation));
  lock.unlock();
  poke();
  return true;
}

StrongRefPtr SupervisedRef::pause() {
  StrongRefPtr former;  // Dropped unlocked.
  const std::scoped_lock lock(state_mutex_);
  former = exchange_destination(nullptr);
  return incarnation_;
}

bool SupervisedRef::resume() {
  std::unique_lock lock(state_mutex_);
  if (!incarnation_ || incarnation_->target()->is_closed()) return false;
  const auto former = exchange_destination(incarnation_);
  lock.unlock();
  poke();
  return true;
}

void SupervisedRef::vacate(Reason reason) {
  const auto ended = pause();
  // One that is stuck in a handler has not handed its mail back.
  if (auto* actor = ended ? dynamic_cast<Actor*>(ended->target().get()) : nullptr) {
    actor->hand_mail_to(*this);
  }
  std::unique_lock lock(state_mutex_);
  incarnation_ = nullptr;
  if (dismissal_ == Command::Order::drain && has_mail()) {
    dismissal_.reset();
    draining_ = true;
  }
  const bool for_good = dismissal_.has_value();
  lock.unlock();
  if (for_good) finish(std::move(reason));
}

void SupervisedRef::join(std::shared_ptr<Membership> membership) {
  own_membership_ = std::move(membership);
  membership_ = own_membership_.get();
}

void SupervisedRef::take_back(MailQueue messages) {
  if (Membership* membership = membership_) messages = membership->reroute(std::move(messages));
  Forwarder::take_back(std::move(messages));
}

bool SupervisedRef::is_awaited_by_mail() {
  Membership* membership = membership_;
  return traffic().queued != 0 || (membership != nullptr && membership->pool_has_mail());
}

void SupervisedRef::before_passing_on(Envelope& envelope, const Target& to) {
  if (Membership* membership = membership_) membership->count(envelope, to);
}

Mailbox::Traffic SupervisedRef::traffic() {
  auto seen = Forwarder::traffic();
  seen.restarts = restarts_;
  return seen;
}

void SupervisedRef::count_restart() noexcept {
  ++restarts_;
  runtime().count_restart();
  if (tracing::is_recording()) tracing::record_restart(*this);
}

MailboxStatus SupervisedRef::status(bool recheck) {
  auto status = Mailbox::status(recheck);
  status.kind = MailboxStatus::Kind::supervised;
  status.ordered_by = ordered_by_;
  const auto to = destination();
  // Its mail waits for a restart.
  if (!to && status.backlog != 0 && !is_closed()) status.state = MailboxStatus::State::running;
  const std::scoped_lock lock(state_mutex_);
  if (incarnation_) status.awaits.push_back(incarnation_->target()->profile().id);
  return status;
}

void SupervisedRef::obey(Command command) {
  switch (command.order) {
    case Command::Order::drain:
      close(draining_error());
      draining_ = true;
      return poke();
    case Command::Order::stop:
    case Command::Order::replace:
    case Command::Order::retire:
      return abort({});
    case Command::Order::kill:
      if (const auto victim = pause()) victim->target()->obey(std::move(command));
      return;
    case Command::Order::flush:
      return flush(std::move(command.responder));
    case Command::Order::news:
    case Command::Order::link:
    case Command::Order::hold:
    case Command::Order::lease:
    case Command::Order::probe:
    case Command::Order::trace:
      return Mailbox::obey(std::move(command));
  }
}

void SupervisedRef::abort(Reason reason) {
  close_for(reason);
  {
    const std::scoped_lock lock(state_mutex_);
    if (!verdict_ && !reason.is_normal()) verdict_ = std::move(reason);
  }
  pause();
  dismiss(Command::Order::stop);
}

void SupervisedRef::finish(Reason reason) {
  std::unique_lock lock(state_mutex_);
  dismissal_ = Command::Order::stop;
  const auto last = std::exchange(incarnation_, nullptr);
  if (verdict_) reason = *verdict_;
  lock.unlock();
  Forwarder::finish(std::move(reason));
  if (Membership* membership = membership_) membership->note_ended();
}

void SupervisedRef::on_emptied() {
  if (draining_) dismiss(Command::Order::drain);
  if (Membership* membership = membership_) membership->note_available();
}

void SupervisedRef::dismiss(Command::Order order) {
  std::unique_lock lock(state_mutex_);
  // A message may have come, or come back, since the attendant looked.
  if (order == Command::Order::drain && (dismissal_ || has_mail())) return;
  dismissal_ = order;
  draining_ = false;
  const auto last = incarnation_;
  lock.unlock();
  last ? last->target()->obey({.order = order}) : finish({});
}

}  // namespace baton::detail
