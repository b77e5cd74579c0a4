#include "python/src/multiprocessing/inbox.hpp"

#include "actors/src/binding/binding.hpp"
#include "python/src/multiprocessing/letters.hpp"

namespace baton::python::mp {

Inbox::Inbox(detail::Messaging& messaging)
    : Mailbox(messaging, {.name = "queue reader", .capacity = SpawnOptions::kMaxMailbox}) {}

void Inbox::use(Slot& slot) {
  const std::scoped_lock lock(offers_mutex_);
  slot_ = &slot;
}

void Inbox::leave() {
  {
    const std::scoped_lock lock(offers_mutex_);
    slot_ = nullptr;
    first_.reset();
    offers_ = {};
    fd_.reset();
    is_watched_ = false;
  }
  finish({});
}

void Inbox::attend() {
  const auto keep = shared_from_this();
  for (auto popped = pop(); !popped.idle; popped = pop()) {
    const std::scoped_lock lock(offers_mutex_);
    if (!popped.mail || slot_ == nullptr) continue;
    offers_.push(std::move(popped.mail));
    // A want that is out of date was served, by an offer that has been recalled since.
    const bool is_due =
        has_offer() || (is_watched_ && (slot_->want & Slot::kLabel) != slot_->label);
    if (is_due && std::exchange(is_watched_, false)) fd_->set();
  }
  changed_.notify(runtime().futex());
}

void Inbox::finish(Reason reason) {
  const auto keep = shared_from_this();
  Mailbox::finish(std::move(reason));
  // Under the lock, which is what a waiter checks under.
  const std::scoped_lock lock(offers_mutex_);
  if (fd_) fd_->set();
  changed_.notify(runtime().futex());
}

/// Offers come in order, so one that is not the next is void.
bool Inbox::has_offer() {
  while (!first_ || (first_->type() & ~kUnsendable) != slot_->label) {
    first_ = detail::as_envelope(offers_.pop());
    if (!first_) return false;
  }
  return true;
}

detail::EnvelopePtr Inbox::take_offer() {
  while (has_offer()) {
    auto label = first_->type() & Slot::kLabel;
    if (slot_->label.compare_exchange_strong(label, label + 1)) return std::move(first_);
  }
  return nullptr;
}

bool Inbox::want() {
  if (is_closed()) return false;  // The slot may be another's by now.
  const std::uint64_t label = slot_->label;
  const std::uint64_t before = slot_->want;
  if (before != label && (before & Slot::kLabel) == label) return false;
  slot_->reads = true;
  slot_->want = label | Slot::kWanted;
  return true;
}

detail::EnvelopePtr Inbox::take() {
  const std::scoped_lock lock(offers_mutex_);
  return take_offer();
}

detail::EnvelopePtr Inbox::take_or_want(bool& is_news) {
  const std::scoped_lock lock(offers_mutex_);
  auto offer = take_offer();
  is_news = !offer && want();
  return offer;
}

void Inbox::add_waiter() {
  const std::scoped_lock lock(offers_mutex_);
  ++waiters_;
}

void Inbox::remove_waiter() {
  const std::scoped_lock lock(offers_mutex_);
  if (--waiters_ == 0 && !is_watched_ && !is_closed()) slot_->want = 0;
}

bool Inbox::withdraw() {
  const std::scoped_lock lock(offers_mutex_);
  if (waiters_ > 1 || is_watched_ || is_closed()) return true;
  auto before = slot_->want.load();
  while (before != (slot_->label | Slot::kServed)) {
    if (slot_->want.compare_exchange_weak(before, 0)) return true;
  }
  return false;
}

Result<int> Inbox::watch(bool& is_news) {
  const std::scoped_lock lock(offers_mutex_);
  if (!fd_) fd_ = BATON_TRY(detail::EventFd::create());
  is_watched_ = !has_offer() && !is_closed();
  is_watched_ ? fd_->clear() : fd_->set();
  is_news = is_watched_ && want();
  return fd_->fd().get();
}

}  // namespace baton::python::mp
