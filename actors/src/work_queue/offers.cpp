#include "actors/src/work_queue/offers.hpp"

#include <algorithm>

#include "actors/src/work_queue/protocol.hpp"

namespace baton::detail::work_queue {
namespace {

/// That many small frames fill less than half of a ring.
constexpr std::size_t kMostAhead = 256;

/// A thread that waits may only be slow to wake, and is given longer.
constexpr int kTicksIfAway = 2;
constexpr int kTicksIfWaiting = 25;

/// The broker no longer reads an item that has been taken, so a reader in its node consumes it.
class Offer final : public Envelope {
 public:
  Offer(std::shared_ptr<Envelope> message, std::uint64_t type)
      : message_(std::move(message)), type_(type) {
    borrowed = true;
  }

  [[nodiscard]] std::uint64_t type() const override { return type_; }
  /// A reader holds the refs of what it is offered, and its death would cut off a sender among
  /// them. So those leave this node only for a thread that waits.
  void write(const Writer& writer) override {
    message_->write(writer);
    has_refs = !writer.table().references.empty();
    if (has_refs && is_ahead) writer.fail({ErrorKind::exhausted, "no thread waits for it yet"});
  }
  void* object(const void* tag) noexcept override { return message_->object(tag); }
  Result<void> consume(FunctionRef<void(Reader)> read) override { return message_->consume(read); }
  EnvelopePtr move_to_heap() override {
    return std::make_unique<Offer>(std::move(message_), type_);
  }

  bool is_ahead = false;
  bool has_refs = false;

 private:
  std::shared_ptr<Envelope> message_;
  std::uint64_t type_;
};

}  // namespace

void Offers::settle() {
  if (!empty()) drop_up_to(client_.label);
}

void Offers::drop_up_to(std::uint64_t label) {
  for (; first_ != label && sent_ != 0; ++first_, --sent_) {
    last_taken_ = items_.front().stamp;
    items_.pop_front();
    window_ = std::min(window_ + 1, kMostAhead);
    idle_ticks_ = 0;
  }
}

void Offers::serve(Items& pending) {
  auto wanted = first_ | ClientCounters::kWanted;
  if (pending.empty() || !empty() || client_.want != wanted) return;
  if (client_.want.compare_exchange_strong(wanted, first_ | ClientCounters::kServed)) add(pending);
}

void Offers::send_ahead(Items& pending) {
  while (!has_seen_refs_ && !pending.empty() && items_.size() < window_) add(pending);
}

void Offers::add(Items& pending) {
  items_.push_back(std::move(pending.front()));
  pending.pop_front();
}

void Offers::flush(const std::shared_ptr<Waker>& waker) {
  while (sent_ < items_.size() && send(items_[sent_], first_ + sent_, waker)) ++sent_;
}

bool Offers::send(Item& item, std::uint64_t label, const std::shared_ptr<Waker>& waker) {
  Offer offer(item.message, item.is_unsendable ? label | kUnsendable : label);
  offer.gpu_wait = std::move(item.message->gpu_wait);
  offer.is_ahead = !is_wanted(label);
  const auto sent = inbox_->target()->send_or_wake(offer, waker);
  has_seen_refs_ |= offer.has_refs;
  if (sent.is_ok() && *sent) return true;
  item.message->gpu_wait = std::move(offer.gpu_wait);
  if (sent.is_ok() || item.is_unsendable) return false;
  // The broker hears of a client's end by itself, and descriptors may come free.
  const auto kind = sent.error().kind();
  if (kind == ErrorKind::closed || kind == ErrorKind::exhausted) return false;
  item = {
      .message = std::make_shared<TypedEnvelope<std::string>>(std::string(sent.error().message())),
      .stamp = item.stamp,
      .is_unsendable = true,
      .needs_offer = true};
  return send(item, label, waker);
}

void Offers::recall(Items& pending) {
  if (!empty()) start_epoch(pending);
}

void Offers::redirect(Items& pending) {
  if (empty() && is_wanted(first_)) start_epoch(pending);
}

void Offers::start_epoch(Items& pending) {
  auto label = client_.label.load();
  while (!client_.label.compare_exchange_weak(
      label, (label + ClientCounters::kEpoch) & ClientCounters::kLabel)) {
  }
  drop_up_to(label);
  for (; !empty(); items_.pop_back()) pending.push_front(std::move(items_.back()));
  first_ = (label + ClientCounters::kEpoch) & ClientCounters::kLabel;
  sent_ = 0;
  window_ = 0;
  idle_ticks_ = 0;
  send_notice(inbox_, kWake);
}

void Offers::recall_if_idle(Items& pending) {
  if (empty()) return;
  if (++idle_ticks_ >= (is_wanted(first_) ? kTicksIfWaiting : kTicksIfAway)) recall(pending);
}

bool Offers::is_wanted(std::uint64_t label) const {
  const std::uint64_t want = client_.want;
  return want != label && (want & ClientCounters::kLabel) == label;
}

}  // namespace baton::detail::work_queue
