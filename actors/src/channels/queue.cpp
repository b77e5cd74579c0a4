#include "actors/src/channels/queue.hpp"

#include <fmt/core.h>

#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::channels {

// Once the queue has moved, this node's senders go straight to the destination, so that what they
// have sent outlives this process. They queue here only if they may never wait, or if other nodes
// keep up a backlog that they would wait behind for ever.
Result<bool> Queue::try_send(EnvelopeOffer offered) {
  if (!moved_ || is_closed()) [[likely]] {
    return Mailbox::try_send(offered);
  }
  if (const auto to = copy_of(destination_); to && !has_backlog()) {
    if (BATON_TRY(to->target()->try_send(offered))) return true;
  }
  if (relays_ || profile().overflow == Overflow::drop_oldest) return Mailbox::try_send(offered);
  return false;
}

void Queue::deliver(EnvelopePtr envelope) {
  if (is_closed() && !has_left_early()) return;  // The receiver wants no more.
  Mailbox::deliver(std::move(envelope));
}

void Queue::expect_room() {
  if (!moved_) return;
  if (const auto to = copy_of(destination_)) to->target()->on_room(self());
}

std::uint32_t Queue::backlog() {
  const auto to = destination();
  return std::max(Mailbox::backlog(), to ? to->target()->backlog() : 0);
}

void Queue::wake() {
  attend();
  notify_room();
}

void Queue::finish(Reason reason) {
  const auto keep = self();
  close_for(reason);
  if (dry_.exchange(true)) return;
  end(std::move(reason), [&] { note_finished(); });
  attend();
  release(upstream_);
  note_announced();
}

MailboxStatus Queue::status(bool recheck) {
  auto status = Mailbox::status(recheck);
  if (holding_) ++status.backlog;
  if (const auto to = copy_of(destination_)) status.awaits.push_back(to->target()->profile().id);
  return status;
}

Result<EnvelopePtr> Queue::take(Patience patience) {
  if (moved_) return taken_over();
  holder_.note_here();
  EnvelopePtr envelope;
  const auto is_over = [&] {
    if (moved_) return true;
    const bool dry = dry_;
    envelope = take_queued();
    return envelope || dry;
  };
  BATON_TRY(await_message(runtime(), changed_, patience, is_over, this));
  if (!envelope && (moved_ || down().reason.cause == Cause::killed)) return taken_over();
  if (envelope) return envelope;
  if (const auto why = cut(); !why.empty()) return end_of_stream(why);
  return envelope;
}

EnvelopePtr Queue::take_queued() {
  auto envelope = as_envelope(pop().mail);
  if (envelope && has_fd_) update_fd();
  return envelope;
}

Result<int> Queue::fd() {
  std::unique_lock lock(state_mutex_);
  const int number = BATON_TRY(fd_.open());
  has_fd_ = true;
  lock.unlock();
  update_fd();
  return number;
}

bool Queue::is_ready() {
  if (moved_) return true;
  expect_mail();
  return dry_ || !is_empty();
}

void Queue::update_fd() {
  const std::scoped_lock lock(state_mutex_);
  if (!has_fd_) return;
  expect_mail();
  if (dry_ || !is_empty()) return fd_.wake();
  fd_.take();
}

void Queue::remove_reader() noexcept {
  if (--readers_ != 0) return;
  const std::scoped_lock lock(state_mutex_);
  has_fd_ = false;
  fd_.close();
}

void Queue::shut() {
  const auto upstream = copy_of(upstream_);
  if (!upstream) return finish({});
  upstream->target()->obey({.order = Command::Order::stop});
}

void Queue::discard(const std::string& why) {
  finish({});
  StrongRefPtr destination;
  {
    const std::scoped_lock lock(state_mutex_);
    destination.swap(destination_);
  }
  std::uint64_t count = has_held_.exchange(false) ? 1 : 0;
  while (pop().mail) ++count;
  if (count != 0 && !why.empty()) {
    runtime().losses().report(profile().name, count, why);
    cut_off(fmt::format("{} of its items {} lost: {}", count, count == 1 ? "was" : "were", why));
  }
  if (destination) send_end(destination, cut_downstream());
  attend();
  forget_if_unreachable();
}

void Queue::move_to(StrongRefPtr destination) {
  std::unique_lock lock(state_mutex_);
  if (moved_) {
    lock.unlock();
    return destination->target()->obey({.order = Command::Order::kill});
  }
  destination_ = std::move(destination);
  moved_ = true;
  lock.unlock();
  wake();
}

void Queue::attend() {
  changed_.notify(runtime().futex());
  if (has_fd_) update_fd();
  if (moved_) passing_.run([&] { pass_on(); });
}

void Queue::pass_on() {
  while (const auto to = copy_of(destination_)) {
    if (is_refused_) return;
    if (held_.empty()) {
      const bool dry = dry_;
      expect_mail();
      holding_ = !is_empty();
      if (!holding_) return dry ? leave_destination() : notify_room();
      auto mail = pop().mail;
      if (!mail) continue;
      if (!mail->counted) relays_ = true;
      held_.push(std::move(mail));
    }
    if (!send_held(to->target())) return;
  }
  held_.clear();
  holding_ = false;
}

bool Queue::send_held(const std::shared_ptr<Target>& to) {
  auto sent = held_.send_next(*to, self());
  has_held_ = !sent || sent->is_refused();
  if (!sent) return false;
  if (sent->is_refused()) {
    held_.push(std::move(sent->envelope));
    discard_once_ended(to);
    return false;
  }
  if (sent->error) {
    runtime().losses().report(profile().name, 1, sent->error->message());
    report_lost_item(*this, *sent->error);
  }
  return true;
}

// Only its end says whether the receiver was dropped or lost.
void Queue::discard_once_ended(const std::shared_ptr<Target>& destination) {
  is_refused_ = true;
  finish({});
  runtime().monitors().monitor(destination->watchable(), [queue = self(), destination] {
    const Reason reason = destination->down().reason;
    queue->discard(reason.is_normal() ? ""
                                      : "the process that had its receiver " + to_string(reason));
  });
}

void Queue::leave_destination() {
  if (const auto to = copy_of(destination_)) send_end(to, cut_downstream());
  release(destination_);
}

StrongRefPtr Queue::copy_of(const StrongRefPtr& member) {
  const std::scoped_lock lock(state_mutex_);
  return member;
}

void Queue::release(StrongRefPtr& member) {
  StrongRefPtr released;
  const std::scoped_lock lock(state_mutex_);
  released.swap(member);
}

std::shared_ptr<Queue> Queue::self() { return std::static_pointer_cast<Queue>(shared_from_this()); }

}  // namespace baton::detail::channels
