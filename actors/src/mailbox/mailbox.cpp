#include "actors/src/mailbox/mailbox.hpp"

#include <fmt/core.h>

#include "actors/src/mailbox/stream_senders.hpp"
#include "baton/detail/envelope.hpp"
#include "transport/src/memory/link_memory.hpp"

namespace baton::detail {
namespace {

Profile identified(Messaging& messaging, Profile profile) {
  profile.id.node = messaging.runtime.id();
  if (profile.id.number == 0) profile.id.number = messaging.registry.next_number();
  return profile;
}

void fail_asker(Mail& mail, const Error& error) {
  if (Envelope* envelope = mail.envelope()) envelope->responder.fail(error);
}

}  // namespace

std::uint64_t number_of_this_actor(const Runtime& runtime) noexcept {
  if (this_thread.actor == nullptr) return 0;
  const Target& actor = this_thread.actor->target();
  return &actor.runtime() == &runtime ? actor.profile().id.number : 0;
}

Mailbox::Mailbox(Messaging& messaging, Profile profile)
    : Target(messaging, identified(messaging, std::move(profile)), CafActor::Kind::local),
      spawner_(number_of_this_actor(messaging.runtime)) {}

Result<StrongRefPtr> Mailbox::open() {
  auto first = resurrect();
  BATON_TRY(
      messaging().registry.add(profile(), std::static_pointer_cast<Mailbox>(shared_from_this())));
  return first;
}

Result<bool> Mailbox::try_send(EnvelopeOffer offered) {
  std::unique_lock lock(mutex_);
  if (is_closed()) {
    lock.unlock();
    return refusal();
  }
  const auto bound = profile().capacity + offered->extra_room;
  if (counted_ >= bound && profile().overflow != Overflow::drop_oldest) return false;
  MailPtr mail = offered.take();
  mail->counted = true;
  Messaging& node = messaging();
  const bool may_stall = profile().is_actor && !node.runtime.scheduler().is_manual();
  push(std::move(mail), lock);
  if (may_stall) node.stall_check.set();
  return true;
}

Result<bool> Mailbox::try_send_past_capacity(EnvelopeOffer offered) {
  if (is_closed()) return refusal();
  deliver(offered.take());
  return true;
}

[[gnu::flatten]] void Mailbox::deliver(EnvelopePtr envelope) {
  envelope->counted = profile().overflow == Overflow::drop_oldest;
  if (envelope->counted) envelope->credit.give_back();
  std::unique_lock lock(mutex_);
  if (!is_closed()) return push(std::move(envelope), lock);
  lock.unlock();
  give_up(*envelope, refusal());
}

[[gnu::noinline]] void Mailbox::give_up(Envelope& envelope, const Error& error) {
  if ((!profile().is_channel() || has_failed()) && !envelope.credit.is_kept()) {
    channels::report_senders_lost_in(envelope, error);
  }
  if (envelope.credit.is_kept()) {
    envelope.credit.forget();
    envelope.responder.forget();
  } else if (envelope.responder) {
    envelope.responder.fail(error);
  } else if (profile().counts_losses) {
    runtime().losses().add(profile().name, error.message(), std::move(envelope.credit));
  }
}

MailQueue Mailbox::take_all() {
  const std::scoped_lock lock(mutex_);
  counted_ = 0;
  pushed_ = popped_ + dropped_;
  return std::exchange(queue_, {});
}

MailQueue Mailbox::take_asks_from(SenderTag sender) {
  MailQueue asks;
  std::unique_lock lock(mutex_);
  popped_ += queue_.move_asks_from(sender, asks);
  for (const Mail* mail = asks.front(); mail != nullptr; mail = mail->next) {
    if (mail->counted) --counted_;
  }
  lock.unlock();
  if (!asks.empty()) notify_room();
  return asks;
}

void Mailbox::withdraw_ask(AskId ask) {
  std::unique_lock lock(mutex_);
  auto mail = queue_.pop_withdrawn(ask);
  if (!mail) return;
  --pushed_;  // Were it counted as taken, a stuck actor would seem to make progress.
  if (mail->counted) --counted_;
  lock.unlock();
  drop_cancelled(std::move(mail));
  notify_room();
}

bool Mailbox::push_uncounted(MailPtr mail) {
  std::unique_lock lock(mutex_);
  if (finished_) return false;
  push(std::move(mail), lock);
  return true;
}

void Mailbox::push(MailPtr mail, std::unique_lock<LightMutex>& lock) {
  MailPtr dropped;
  if (mail->counted && counted_ == profile().capacity &&
      profile().overflow == Overflow::drop_oldest) {
    dropped = queue_.pop_counted();
    ++dropped_;
  } else if (mail->counted) {
    ++counted_;
  }
  queue_.push(std::move(mail));
  ++pushed_;
  const bool was_attended = std::exchange(attended_, true);
  lock.unlock();
  if (dropped) [[unlikely]] {
    runtime().count_dropped();
    fail_asker(*dropped, pushed_out_error());
  }
  if (!was_attended) attend();
}

[[gnu::noinline]] Error Mailbox::pushed_out_error() const {
  return {ErrorKind::full,
          fmt::format("a newer message pushed this one out of {}", in_quotes(profile().name))};
}

void Mailbox::poke() {
  std::unique_lock lock(mutex_);
  ++pokes_;
  poked_ = std::exchange(attended_, true);
  if (poked_) return;
  lock.unlock();
  attend();
}

Mailbox::Popped Mailbox::pop(bool paused) {
  std::unique_lock lock(mutex_);
  return hand_over(paused ? nullptr : queue_.pop(), lock);
}

Mailbox::Popped Mailbox::pop_into(std::atomic<std::uint64_t>& held) {
  std::unique_lock lock(mutex_);
  if (!queue_.empty()) ++held;
  return hand_over(queue_.pop(), lock);
}

Mailbox::Popped Mailbox::pop_from(std::span<const SenderTag> senders, bool new_senders) {
  std::unique_lock lock(mutex_);
  return hand_over(queue_.pop_from(senders, new_senders), lock);
}

inline Mailbox::Popped Mailbox::hand_over(MailPtr mail, std::unique_lock<LightMutex>& lock) {
  if (!mail) {
    attended_ = std::exchange(poked_, false);
    return {.idle = !attended_};
  }
  ++popped_;
  const bool was_full = mail->counted && counted_-- >= profile().capacity;
  lock.unlock();
  mail->credit.give_back();
  if (was_full) notify_room();
  return {.mail = std::move(mail)};
}

bool Mailbox::is_empty() {
  const std::scoped_lock lock(mutex_);
  return queue_.empty();
}

std::uint32_t Mailbox::backlog() {
  const std::scoped_lock lock(mutex_);
  return counted_;
}

bool Mailbox::has_mail_from(SenderTag sender) {
  const std::scoped_lock lock(mutex_);
  return queue_.has_from(sender);
}

BoundOverride& Mailbox::make_bound_override() {
  if (!own_bound_override_) {
    own_bound_override_ = std::make_unique<BoundOverride>();
    bound_override_ = own_bound_override_.get();
  }
  return *own_bound_override_;
}

Mailbox::Traffic Mailbox::traffic() {
  const std::scoped_lock lock(mutex_);
  return {.queued = pushed_ - popped_ - dropped_, .taken = popped_, .dropped = dropped_};
}

Mailbox::Attendance Mailbox::attendance() {
  const std::scoped_lock lock(mutex_);
  return {attended_, pokes_};
}

MailboxStatus Mailbox::status(bool /*recheck*/) {
  const auto counts = traffic();
  return {.id = profile().id,
          .activity = counts.queued + (2 * (counts.taken + counts.dropped)),
          .taken = counts.taken,
          .backlog = counts.queued,
          .refs = ref_count(),
          .spawner = spawner_};
}

void Mailbox::finish(Reason reason) {
  const auto self = shared_from_this();
  std::unique_lock lock(mutex_);
  if (std::exchange(finished_, true)) return;
  lock.unlock();
  const auto error = ended_error(reason);
  close_for(reason);
  for (auto left = take_all(); const auto mail = left.pop();) {
    if (Envelope* envelope = mail->envelope()) give_up(*envelope, error);
  }
  if (profile().counts_losses) runtime().losses().flush();
  end(std::move(reason), [&] { note_finished(); });
  note_announced();
}

void Mailbox::obey(Command command) {
  if (command.order == Command::Order::trace)
    return messaging().hooks.trace(*this, std::move(command));
  if (command.order == Command::Order::news) return;
  if (command.order == Command::Order::probe || command.order == Command::Order::flush) {
    return answer(command.responder, std::monostate{});
  }
  if (command.order != Command::Order::link) {
    return finish({.cause = command.order == Command::Order::kill ? Cause::killed : Cause::normal});
  }
  const auto& other = command.other;
  caf_actor().monitor(other->watchable(), [other, self = shared_from_this()] {
    const auto down = other->down();
    if (down.reason.is_normal()) return;
    static_cast<Mailbox&>(*self).abort(
        {.cause = Cause::error, .text = "the linked actor " + to_string(down)});
  });
}

void Mailbox::token_released() {
  if (--tokens_ == 0 && !reason()) on_unreferenced();
  forget_if_unreachable();
}

void Mailbox::note_finished() {
  messaging().registry.count_finished(profile());
  forget_if_unreachable();
}

void Mailbox::forget_if_unreachable() {
  if (reason() && !is_reachable()) messaging().registry.remove(profile().id.number);
}

bool Mailbox::is_referenced_elsewhere() {
  return runtime().transport().ledger().is_lent(token_id_);
}

StrongRefPtr Mailbox::resurrect() {
  if (auto strong = upgrade()) return strong;
  return reason() ? strong_ref() : strong_ref(new_token());
}

StorageRef Mailbox::new_token() {
  ++tokens_;
  auto token = runtime().transport().ledger().make_token(profile().id.number);
  token_id_ = Lendable::from(*token).id();
  return token;
}

std::shared_ptr<Peer> Mailbox::host() { return runtime().transport().self(); }

std::optional<StorageRef> Mailbox::revive() {
  auto token = runtime().transport().ledger().find_token(token_id_, profile().id.number);
  if (!token) return std::nullopt;
  return token;
}

void Credit::give_back() noexcept {
  if (!creditor_ || std::exchange(returned_, true)) return;
  ++flow_->taken;
  // One attempt, for the sender can write there too. If it has just done so, it is told now.
  auto left = flow_->sender_waiting.load();
  if (left == 0) return;
  if (flow_->sender_waiting.compare_exchange_strong(left, left - 1) && left != 1) return;
  creditor_->post_room();
}

void Credit::set_aside() noexcept {
  if (!creditor_ || std::exchange(is_aside_, true)) return;
  ++flow_->others_finished;
  if (is_kept()) creditor_->mark_set_aside(receipt_);
}

[[gnu::flatten]] void Credit::finish() noexcept {
  give_back();
  begin();
  if (is_aside_) --flow_->others_finished;
  ++(is_tell_ ? flow_->tells_finished : flow_->others_finished);
  if (is_tell_ && flow_->sender_waiting > CreditCounters::kSenderGone)
    creditor_->recount_orphaned_tells();
}

}  // namespace baton::detail
