#include "actors/src/work_queue/inbox.hpp"

#include "actors/src/work_queue/protocol.hpp"

namespace baton::detail::work_queue {

Inbox::Inbox(Messaging& messaging)
    : Mailbox(messaging, {.name = "queue reader", .capacity = SpawnOptions::kMaxMailbox}) {}

void Inbox::use(ClientCounters& client) {
  const std::scoped_lock lock(offers_mutex_);
  client_ = &client;
}

void Inbox::disconnect() {
  {
    const std::scoped_lock lock(offers_mutex_);
    client_ = nullptr;
    offers_ = {};
    fd_.close();
    is_watched_ = false;
  }
  finish({});
}

void Inbox::attend() {
  const auto keep = shared_from_this();
  for (auto popped = pop(); !popped.idle; popped = pop()) {
    const std::scoped_lock lock(offers_mutex_);
    auto envelope = as_envelope(std::move(popped.mail));
    if (envelope && envelope->type() == kEnd && !has_stream_ended_) {
      cut_ = detail::open<std::string>(*envelope).unwrap_or("");
      has_stream_ended_ = true;
    }
    if (!envelope || client_ == nullptr) continue;
    if (envelope->type() < kWake) offers_.push(std::move(envelope));
    // A want that is out of date was served, by an offer that has been recalled since.
    const bool is_due =
        has_offer() || (is_watched_ && (client_->want & ClientCounters::kLabel) != client_->label);
    if (is_due && std::exchange(is_watched_, false)) fd_.wake();
  }
  changed_.notify(runtime().futex());
}

void Inbox::finish(Reason reason) {
  const auto keep = shared_from_this();
  Mailbox::finish(std::move(reason));
  // Under the lock, which is what a waiter checks under.
  const std::scoped_lock lock(offers_mutex_);
  fd_.wake();
  changed_.notify(runtime().futex());
}

/// Offers come in order, so one that is not the next is void.
bool Inbox::has_offer() {
  while (!offers_.empty() && (offers_.first().type() & ~kUnsendable) != client_->label)
    offers_.pop();
  return !offers_.empty();
}

EnvelopePtr Inbox::take_offer() {
  while (has_offer()) {
    auto label = offers_.first().type() & ClientCounters::kLabel;
    if (client_->label.compare_exchange_strong(label, label + 1)) return as_envelope(offers_.pop());
  }
  return nullptr;
}

bool Inbox::want() {
  if (is_closed()) return false;  // The counters may be another's by now.
  const std::uint64_t label = client_->label;
  const std::uint64_t before = client_->want;
  if (before != label && (before & ClientCounters::kLabel) == label) return false;
  client_->reads = true;
  client_->want = label | ClientCounters::kWanted;
  return true;
}

EnvelopePtr Inbox::take() {
  const std::scoped_lock lock(offers_mutex_);
  return take_offer();
}

EnvelopePtr Inbox::take_or_want(bool& is_news) {
  const std::scoped_lock lock(offers_mutex_);
  auto offer = take_offer();
  is_news = !offer && want();
  return offer;
}

Inbox::Reader::Reader(Inbox& inbox) : inbox_(inbox) {
  const std::scoped_lock lock(inbox_.offers_mutex_);
  ++inbox_.readers_;
}

Inbox::Reader::~Reader() {
  const std::scoped_lock lock(inbox_.offers_mutex_);
  if (--inbox_.readers_ == 0 && !inbox_.is_watched_ && !inbox_.is_closed())
    inbox_.client_->want = 0;
}

bool Inbox::withdraw() {
  const std::scoped_lock lock(offers_mutex_);
  if (readers_ > 1 || is_watched_ || is_closed()) return true;
  auto before = client_->want.load();
  while (before != (client_->label | ClientCounters::kServed)) {
    if (client_->want.compare_exchange_weak(before, 0)) return true;
  }
  return false;
}

Result<int> Inbox::watch(bool& is_news) {
  const std::scoped_lock lock(offers_mutex_);
  const int fd = BATON_TRY(fd_.open());
  is_watched_ = !has_offer() && !is_closed();
  fd_.take();
  if (!is_watched_) fd_.wake();
  is_news = is_watched_ && want();
  return fd;
}

}  // namespace baton::detail::work_queue
