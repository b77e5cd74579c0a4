#include "python/src/multiprocessing/offers.hpp"

#include <algorithm>

#include "actors/src/binding/binding.hpp"
#include "python/src/multiprocessing/letters.hpp"

namespace baton::python::mp {
namespace {

/// That many small frames fill less than half of a ring.
constexpr std::size_t kMostAhead = 256;

/// A thread that waits may only be slow to wake, and is given longer.
constexpr int kTicksIfAway = 2;
constexpr int kTicksIfWaiting = 25;

/// The home no longer reads a message that has been taken, so a reader in its node consumes it.
class Offer final : public detail::Envelope {
 public:
  Offer(std::shared_ptr<detail::Envelope> message, std::uint64_t type)
      : message_(std::move(message)), type_(type) {
    borrowed = true;
  }

  [[nodiscard]] std::uint64_t type() const override { return type_; }
  void write(const detail::Writer& writer) override { message_->write(writer); }
  void* object(const void* tag) noexcept override { return message_->object(tag); }
  Result<void> consume(detail::FunctionRef<void(detail::Reader)> read) override {
    return message_->consume(read);
  }
  detail::EnvelopePtr move_to_heap() override {
    return std::make_unique<Offer>(std::move(message_), type_);
  }

 private:
  std::shared_ptr<detail::Envelope> message_;
  std::uint64_t type_;
};

}  // namespace

void Offers::settle() {
  if (!empty()) drop_up_to(slot_.label);
}

void Offers::drop_up_to(std::uint64_t label) {
  for (; first_ != label && sent_ != 0; ++first_, --sent_) {
    entries_.pop_front();
    window_ = std::min(window_ + 1, kMostAhead);
    idle_ticks_ = 0;
  }
}

void Offers::serve(Entries& pending) {
  auto wanted = first_ | Slot::kWanted;
  if (pending.empty() || !empty() || slot_.want != wanted) return;
  if (slot_.want.compare_exchange_strong(wanted, first_ | Slot::kServed)) add(pending);
}

void Offers::send_ahead(Entries& pending) {
  while (!pending.empty() && entries_.size() < window_) add(pending);
}

void Offers::add(Entries& pending) {
  entries_.push_back(std::move(pending.front()));
  pending.pop_front();
}

void Offers::flush(const std::shared_ptr<detail::Waker>& waker) {
  if (owes_recall_) {
    Note recall(kRecall);
    if (!inbox_->target()->send_or_wake(recall, waker).unwrap_or(false)) return;
    owes_recall_ = false;
  }
  while (sent_ < entries_.size() && send(entries_[sent_], first_ + sent_, waker)) ++sent_;
}

bool Offers::send(Entry& entry, std::uint64_t label, const std::shared_ptr<detail::Waker>& waker) {
  Offer offer(entry.message, entry.is_unsendable ? label | kUnsendable : label);
  offer.gpu_wait = std::move(entry.message->gpu_wait);
  const auto sent = inbox_->target()->send_or_wake(offer, waker);
  if (sent.is_ok() && *sent) return true;
  entry.message->gpu_wait = std::move(offer.gpu_wait);
  if (sent.is_ok() || entry.is_unsendable) return false;
  // The home hears of a member's end by itself, and descriptors may come free.
  const auto kind = sent.error().kind();
  if (kind == ErrorKind::closed || kind == ErrorKind::exhausted) return false;
  entry = {.message = std::make_shared<Note>(0, sent.error().message()), .is_unsendable = true};
  return send(entry, label, waker);
}

void Offers::recall(Entries& pending) {
  if (empty()) return;
  auto label = slot_.label.load();
  while (!slot_.label.compare_exchange_weak(label, (label + Slot::kEpoch) & Slot::kLabel)) {
  }
  drop_up_to(label);
  for (; !empty(); entries_.pop_back()) pending.push_front(std::move(entries_.back()));
  first_ = (label + Slot::kEpoch) & Slot::kLabel;
  sent_ = 0;
  window_ = 0;
  idle_ticks_ = 0;
  owes_recall_ = true;
}

void Offers::recall_if_idle(Entries& pending) {
  if (empty()) return;
  const std::uint64_t want = slot_.want;
  const bool waits = want != first_ && (want & Slot::kLabel) == first_;
  if (++idle_ticks_ >= (waits ? kTicksIfWaiting : kTicksIfAway)) recall(pending);
}

}  // namespace baton::python::mp
