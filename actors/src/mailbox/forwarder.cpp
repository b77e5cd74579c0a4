#include "actors/src/mailbox/forwarder.hpp"

#include "baton/future.hpp"

namespace baton::detail {
namespace {

/// Takes a place in the line, and is answered instead of being passed on.
struct FlushMark {};
BATON_MESSAGE(FlushMark)

}  // namespace

StrongRefPtr Forwarder::exchange_destination(StrongRefPtr destination) {
  const std::scoped_lock lock(destination_mutex_);
  if (!is_finishing_) destination_.swap(destination);
  if (destination_) last_destination_ = destination_->target();
  return destination;
}

StrongRefPtr Forwarder::destination() {
  const std::scoped_lock lock(destination_mutex_);
  return destination_;
}

void Forwarder::take_back(MailQueue messages) {
  if (messages.empty()) return;
  {
    const std::scoped_lock lock(destination_mutex_);
    while (auto message = messages.pop()) {
      returned_.push(std::move(message));
      ++held_;
    }
  }
  poke();
}

void Forwarder::fail_asks_from(SenderTag sender, Error error) {
  {
    const std::scoped_lock lock(destination_mutex_);
    unwanted_asks_.emplace_back(sender, std::move(error));
    has_unwanted_asks_ = true;
  }
  poke();
}

// The attendant does the work, so that the ask cannot move on while it is looked for.
void Forwarder::withdraw_ask(AskId ask) {
  {
    const std::scoped_lock lock(destination_mutex_);
    withdrawn_.push_back(ask);
    has_unwanted_asks_ = true;
  }
  poke();
}

void Forwarder::pass_on_withdrawal(AskId ask) {
  std::unique_lock lock(destination_mutex_);
  const auto last = last_destination_.lock();
  lock.unlock();
  if (last) last->withdraw_ask(ask);
}

void Forwarder::drop_withdrawn_asks() {
  std::unique_lock lock(destination_mutex_);
  const auto withdrawn = std::exchange(withdrawn_, {});
  lock.unlock();
  for (const AskId ask : withdrawn) {
    Mailbox::withdraw_ask(ask);
    pass_on_withdrawal(ask);
    lock.lock();
    auto mail = returned_.pop_withdrawn(ask);
    lock.unlock();
    if (!mail) mail = line_.pop_withdrawn(ask);
    if (!mail) continue;
    drop_cancelled(std::move(mail));
    --held_;
  }
}

void Forwarder::flush(Responder responder) {
  auto mark = std::make_unique<TypedEnvelope<FlushMark>>(FlushMark{});
  mark->responder = std::move(responder);
  // Later, because the caller may be reading a ring.
  runtime().timers().soon([this, self = shared_from_this(), mail = std::move(mark)]() mutable {
    messaging().hooks.catch_up();
    push_uncounted(std::move(mail));
  });
}

void Forwarder::fail_unwanted_asks() {
  std::unique_lock lock(destination_mutex_);
  has_unwanted_asks_ = false;
  const auto unwanted = std::exchange(unwanted_asks_, {});
  lock.unlock();
  for (const auto& [sender, error] : unwanted) {
    auto asks = take_asks_from(sender);
    lock.lock();
    held_ -= returned_.move_asks_from(sender, asks) + line_.move_asks_from(sender, asks);
    lock.unlock();
    while (const auto ask = as_envelope(asks.pop())) ask->responder.fail(error);
  }
}

Mailbox::Traffic Forwarder::traffic() {
  auto seen = Mailbox::traffic();
  seen.queued += held_;
  return seen;
}

void Forwarder::attend() {
  const auto self = shared_from_this();
  while (true) {
    if (has_unwanted_asks_) [[unlikely]] {
      fail_unwanted_asks();
      drop_withdrawn_asks();
    }
    const bool is_over = is_finishing_;
    const auto to = line_up();
    if (is_over) give_up_line();
    if (to && !line_.empty() && pass_on_first(to)) continue;
    if (to && !line_.empty() && bound_override() != nullptr) {
      if (bring_admitted_forward()) continue;
      return;
    }
    if (!has_mail()) on_emptied();
    if (!take_next(!to || !line_.empty())) return;
  }
}

bool Forwarder::take_next(bool paused) {
  auto [mail, idle] = paused ? pop(true) : pop_into(held_);
  if (mail) line_.push(std::move(mail));
  return !idle;
}

StrongRefPtr Forwarder::line_up() {
  const std::scoped_lock lock(destination_mutex_);
  // A destination that is closed may have more to return, which has to stay behind the rest.
  if (!returned_.empty() &&
      (is_finishing_ || (destination_ && !destination_->target()->is_closed()))) {
    while (auto message = line_.pop()) returned_.push(std::move(message));
    static_cast<MailQueue&>(line_) = std::exchange(returned_, {});
  }
  return destination_;
}

bool Forwarder::pass_on_first(const StrongRefPtr& to) {
  Envelope& first = line_.first();
  if (first.responder && first.object(&kTypeTag<FlushMark>) != nullptr) [[unlikely]] {
    const auto mark = line_.pop();
    --held_;
    answer(first.responder, std::monostate{});
    return true;
  }
  first.extra_room = is_admitted(first) ? to->target()->profile().capacity : 0;
  before_passing_on(first, *to->target());
  auto sent =
      line_.send_next(*to->target(), std::static_pointer_cast<Forwarder>(shared_from_this()));
  if (!sent) return false;
  if (sent->is_refused()) {
    line_.push_front(std::move(sent->envelope));
    const std::scoped_lock lock(destination_mutex_);
    if (destination_ == to) destination_ = nullptr;
    return false;
  }
  if (sent->error && sent->error->kind() == ErrorKind::cancelled) {
    drop_cancelled(std::move(sent->envelope));
  } else if (sent->error) {
    give_up(*sent->envelope, *sent->error);
  }
  --held_;
  return true;
}

bool Forwarder::is_admitted(const Mail& mail) const {
  return bound_override() != nullptr && bound_override()->admits(mail.sender);
}

bool Forwarder::bring_admitted_forward() {
  if (is_admitted(*line_.front())) return !pop(true).idle;
  const auto [senders, is_new] = bound_override()->admitted(0);
  if (senders == nullptr) return !pop(true).idle;
  has_new_senders_ |= is_new;
  auto mail = line_.pop_from(*senders, true);
  if (!mail) {
    auto popped = pop_from(*senders, std::exchange(has_new_senders_, false));
    if (!popped.mail) return !popped.idle;
    mail = std::move(popped.mail);
    ++held_;
  }
  line_.push_front(std::move(mail));
  return true;
}

void Forwarder::give_up_line() {
  if (line_.empty()) return;
  const auto error = refusal();
  while (const auto envelope = as_envelope(line_.pop())) {
    give_up(*envelope, error);
    --held_;
  }
  if (reason()) runtime().losses().flush();
}

void Forwarder::finish(Reason reason) {
  const auto self = shared_from_this();
  close_for(reason);
  std::unique_lock lock(destination_mutex_);
  is_finishing_ = true;
  const auto last = std::exchange(destination_, nullptr);
  lock.unlock();
  poke();  // First, so that the losses are in the log by the time of the `Down`.
  Mailbox::finish(std::move(reason));
}

}  // namespace baton::detail
