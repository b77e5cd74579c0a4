#include "actors/src/mailbox/mailbox.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/node/core.hpp"

namespace baton::detail {
namespace {

Profile identified(Core& core, Profile profile) {
  profile.id.node = core.transport().self()->id();
  if (profile.id.number == 0) profile.id.number = core.registry().next_number();
  return profile;
}

void fail_asker(Mail& mail, const Error& error) {
  if (Envelope* envelope = mail.envelope()) envelope->responder.fail(error);
}

}  // namespace

void MailQueue::push(MailPtr mail) noexcept {
  Mail* added = mail.release();
  added->next = nullptr;
  (head_ == nullptr ? head_ : tail_->next) = added;
  tail_ = added;
}

void MailQueue::push_front(MailPtr mail) noexcept {
  if (head_ == nullptr) tail_ = mail.get();
  passed_ = nullptr;
  mail->next = head_;
  head_ = mail.release();
}

MailPtr MailQueue::pop() noexcept {
  passed_ = nullptr;
  return MailPtr(head_ == nullptr ? nullptr : std::exchange(head_, head_->next));
}

MailPtr MailQueue::pop_counted() noexcept {
  if (head_ == nullptr || head_->counted) return pop();
  passed_ = nullptr;
  Mail* before = head_;
  while (before->next != nullptr && !before->next->counted) before = before->next;
  if (before->next == nullptr) return nullptr;
  if (before->next == tail_) tail_ = before;
  return MailPtr(std::exchange(before->next, before->next->next));
}

MailPtr MailQueue::pop_from(std::span<const SenderTag> senders, bool new_senders) noexcept {
  if (new_senders) passed_ = nullptr;
  while (true) {
    Mail*& link = passed_ == nullptr ? head_ : passed_->next;
    if (link == nullptr) return nullptr;
    if (std::ranges::binary_search(senders, link->sender)) {
      if (link == tail_) tail_ = passed_;
      return MailPtr(std::exchange(link, link->next));
    }
    link->credit.pass_over();
    passed_ = link;
  }
}

bool MailQueue::has_from(SenderTag sender) const noexcept {
  const Mail* mail = head_;
  while (mail != nullptr && mail->sender != sender) mail = mail->next;
  return mail != nullptr;
}

std::uint32_t MailQueue::move_asks_from(SenderTag sender, MailQueue& asks) noexcept {
  std::uint32_t count = 0;
  for (auto all = std::exchange(*this, {}); auto mail = all.pop();) {
    const Envelope* envelope = mail->envelope();
    const bool is_moved = mail->sender == sender && envelope != nullptr && envelope->responder;
    (is_moved ? asks : *this).push(std::move(mail));
    count += is_moved ? 1 : 0;
  }
  return count;
}

Mailbox::Mailbox(const std::shared_ptr<Core>& core, Profile profile)
    : Target(core, identified(*core, std::move(profile)), CafActor::Kind::local),
      spawner_(number_of_this_actor(*core)) {}

Result<StrongRefPtr> Mailbox::open() {
  auto first = resurrect();
  BATON_TRY(core().registry().add(std::static_pointer_cast<Mailbox>(shared_from_this())));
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
  Core& node = core();
  const bool may_stall = profile().is_actor && !node.scheduler().is_manual();
  push(std::move(mail), lock);
  if (may_stall) node.remotes().expect_progress();
  return true;
}

Result<bool> Mailbox::try_send_past_capacity(EnvelopeOffer offered) {
  if (is_closed()) return refusal();
  deliver(offered.take());
  return true;
}

void Mailbox::deliver(EnvelopePtr envelope) {
  envelope->counted = profile().overflow == Overflow::drop_oldest;
  if (envelope->counted) envelope->credit.give_back();
  std::unique_lock lock(mutex_);
  if (!is_closed()) return push(std::move(envelope), lock);
  lock.unlock();
  give_up(*envelope, refusal());
}

void Mailbox::give_up(Envelope& envelope, const Error& error) {
  const bool is_channel = !profile().is_actor && !profile().on_worker;
  if ((!is_channel || has_failed()) && !envelope.credit.is_kept()) {
    channels::report_senders_lost_in(envelope, error);
  }
  if (envelope.credit.is_kept()) {
    envelope.credit.forget();
    envelope.responder.forget();
  } else if (envelope.responder) {
    envelope.responder.fail(error);
  } else if (profile().counts_losses) {
    core().losses().add(profile().name, error.message(), std::move(envelope.credit));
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
    core().count_dropped();
    fail_asker(*dropped, pushed_out_error());
  }
  if (!was_attended) attend();
}

Error Mailbox::pushed_out_error() const {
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
  if (profile().counts_losses) core().losses().flush();
  end(std::move(reason), [&] { core().registry().finished(*this); });
  core().registry().announced();
}

void Mailbox::obey(Command command) {
  if (command.order == Command::Order::trace) {
    return core().hangs().probes().receive(std::static_pointer_cast<Mailbox>(shared_from_this()),
                                           std::move(command));
  }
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
}

bool Mailbox::is_referenced_elsewhere() { return core().transport().ledger().is_lent(token_id_); }

StrongRefPtr Mailbox::resurrect() {
  if (auto strong_ref = upgrade()) return strong_ref;
  return reason() ? strong_ref() : strong_ref(new_token());
}

StorageRef Mailbox::new_token() {
  ++tokens_;
  auto token = core().transport().ledger().make_token(profile().id.number);
  token_id_ = Lendable::from(*token).id();
  return token;
}

std::shared_ptr<Peer> Mailbox::host() { return core().transport().self(); }

std::optional<StorageRef> Mailbox::revive() {
  auto token = core().transport().ledger().find_token(token_id_, profile().id.number);
  if (!token) return std::nullopt;
  return token;
}

}  // namespace baton::detail
