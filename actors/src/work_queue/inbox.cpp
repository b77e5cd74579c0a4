#include "actors/src/work_queue/inbox.hpp"

#include "actors/src/work_queue/protocol.hpp"

namespace baton::detail::work_queue {

Inbox::Inbox(Messaging& messaging)
    : Mailbox(messaging, {.name = "queue reader", .capacity = SpawnOptions::kMaxMailbox}) {}

void Inbox::use(const Counters& counters, std::uint32_t index) {
  const std::scoped_lock lock(offers_mutex_);
  client_ = &counters.client(index);
  header_ = &counters.header();
  index_ = index;
}

void Inbox::disconnect() {
  {
    const std::scoped_lock lock(offers_mutex_);
    client_ = nullptr;
    offers_ = {};
    ring_.reset();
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
    if (envelope->type() == kRing) open_ring(*envelope);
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

void Inbox::open_ring(Envelope& notice) {
  auto memory = detail::open<SharedTensor>(notice);
  if (memory.is_err()) return;
  if (auto ring = ItemRing::open(*std::move(memory), *header_); ring.is_ok()) {
    ring_ = *std::move(ring);
  }
}

bool Inbox::is_wanting() const {
  const std::uint64_t label = client_->label;
  const std::uint64_t want = client_->want;
  return want != label && (want & ClientCounters::kLabel) == label;
}

/// Not while an offer may be on its way, which would be older.
bool Inbox::may_use_ring() const {
  return ring_ && !is_closed() && !is_wanting() && unawaited_ != client_->label.load();
}

EnvelopePtr Inbox::take_next() {
  while (has_offer()) {
    auto label = offers_.first().type() & ClientCounters::kLabel;
    if (client_->label.compare_exchange_strong(label, label + 1)) return as_envelope(offers_.pop());
  }
  return may_use_ring() ? ring_->take(index_) : nullptr;
}

bool Inbox::want() {
  if (is_closed()) return false;  // The counters may be another's by now.
  if (is_wanting()) return false;
  client_->reads = true;
  client_->want = client_->label | ClientCounters::kWanted;
  return true;
}

EnvelopePtr Inbox::take() {
  const std::scoped_lock lock(offers_mutex_);
  return take_next();
}

EnvelopePtr Inbox::take_or_want(bool& is_news) {
  const std::scoped_lock lock(offers_mutex_);
  auto offer = take_next();
  is_news = !offer && want();
  return offer;
}

bool Inbox::want_unless_offered() {
  const std::scoped_lock lock(offers_mutex_);
  return !has_offer() && want();
}

Inbox::Reader::Reader(Inbox& inbox) : inbox_(inbox) {
  const std::scoped_lock lock(inbox_.offers_mutex_);
  ++inbox_.readers_;
}

Inbox::Reader::~Reader() {
  const std::scoped_lock lock(inbox_.offers_mutex_);
  if (--inbox_.readers_ != 0 || inbox_.is_watched_ || inbox_.is_closed()) return;
  const std::uint64_t want = inbox_.client_->want.exchange(0);
  if ((want & ClientCounters::kServed) != 0) inbox_.unawaited_ = want & ClientCounters::kLabel;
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
  is_watched_ = !has_offer() && !is_closed() && !(may_use_ring() && ring_->has_item());
  fd_.take();
  if (!is_watched_) fd_.wake();
  is_news = is_watched_ && want();
  return fd;
}

}  // namespace baton::detail::work_queue
