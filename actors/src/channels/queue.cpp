#include "actors/src/channels/queue.hpp"

#include "actors/src/core.hpp"

namespace baton::detail::channels {

// Once the queue has moved, this node's senders go straight to the destination, so that what they
// have sent outlives this process. They queue here only if they may never wait, or if other nodes
// keep up a backlog that they would wait behind for ever.
Result<bool> Queue::try_send(Letter letter) {
  if (!moved_ || is_closed()) [[likely]] {
    return Mailbox::try_send(letter);
  }
  if (const auto to = copy_of(destination_); to && !has_backlog()) {
    if (BATON_TRY(to->target()->try_send(letter))) return true;
  }
  if (relays_ || profile().overflow == Overflow::drop_oldest) return Mailbox::try_send(letter);
  return false;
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
  end(std::move(reason), [&] { core().registry().finished(*this); });
  attend();
  release(upstream_);
  core().registry().announced();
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
  BATON_TRY(await_message(core(), changed_, patience, is_over, this));
  if (!envelope && (moved_ || down().reason.cause == Cause::killed)) return taken_over();
  if (!envelope) return senders_gone();
  return envelope;
}

EnvelopePtr Queue::take_queued() {
  auto envelope = as_envelope(pop().mail);
  if (envelope && has_fd_) update_fd();
  return envelope;
}

Result<int> Queue::fd() {
  std::unique_lock lock(state_mutex_);
  if (!fd_) fd_ = BATON_TRY(EventFd::create());
  has_fd_ = true;
  const int number = fd_->fd().get();
  lock.unlock();
  update_fd();
  return number;
}

void Queue::update_fd() {
  const std::scoped_lock lock(state_mutex_);
  if (!fd_) return;
  expect_mail();
  const bool readable = dry_ || !is_empty();
  if (std::exchange(fd_is_set_, readable) == readable) return;
  if (readable) return fd_->set();
  fd_->clear();
}

void Queue::remove_reader() noexcept {
  if (--readers_ != 0) return;
  const std::scoped_lock lock(state_mutex_);
  has_fd_ = false;
  fd_is_set_ = false;
  fd_.reset();
}

void Queue::shut() {
  const auto upstream = copy_of(upstream_);
  if (!upstream) return finish({});
  upstream->target()->obey({.order = Command::Order::stop});
}

void Queue::discard() {
  finish({});
  release(destination_);
  while (pop().mail) {
  }
  attend();
  core().registry().forget_if_unreachable(*this);
}

void Queue::move_to(PinPtr destination) {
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
  changed_.notify(core().bell());
  if (has_fd_) update_fd();
  if (moved_) passing_.run([&] { pass_on(); });
}

void Queue::pass_on() {
  while (const auto to = copy_of(destination_)) {
    if (!held_) {
      const bool dry = dry_;
      expect_mail();
      holding_ = !is_empty();
      if (!holding_) return dry ? release(destination_) : notify_room();
      held_ = as_envelope(pop().mail);
      if (!held_) continue;
      if (!held_->counted) relays_ = true;
    }
    const auto sent = courier_.send(*to->target(), held_, self());
    if (sent.is_ok() && !*sent) return;
    if (sent.is_err() && sent.error().kind() == ErrorKind::closed) return discard();
    if (sent.is_err()) log_unsendable(core(), sent.error());
    held_.reset();
  }
  held_.reset();
  holding_ = false;
}

PinPtr Queue::copy_of(const PinPtr& member) {
  const std::scoped_lock lock(state_mutex_);
  return member;
}

void Queue::release(PinPtr& member) {
  PinPtr released;
  const std::scoped_lock lock(state_mutex_);
  released.swap(member);
}

std::shared_ptr<Queue> Queue::self() { return std::static_pointer_cast<Queue>(shared_from_this()); }

}  // namespace baton::detail::channels
