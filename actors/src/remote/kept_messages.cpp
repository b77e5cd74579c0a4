#include "actors/src/remote/kept_messages.hpp"

#include <algorithm>

namespace baton::detail {

KeptMessages::KeptMessages(Receipts& receipts) noexcept : receipts_(receipts) {
  receipts_.sender_waiting = 1;
}

std::uint32_t KeptMessages::next_receipt() noexcept {
  if (free_.empty() && last_ == Receipts::kLast) return 0;
  const auto receipt = free_.empty() ? last_ + 1 : free_.back();
  receipts_.states[receipt] = Receipts::State::queued;
  return receipt;
}

void KeptMessages::add(Entry entry) {
  if (free_.empty()) {
    ++last_;
  } else {
    free_.pop_back();
  }
  entries_.push_back(std::move(entry));
}

MailQueue KeptMessages::take_begun() {
  receipts_.sender_waiting = 1;  // First, so that what this look misses is announced.
  MailQueue begun;
  auto end = entries_.begin();
  for (; end != entries_.end(); ++end) {
    const Receipts::State state = receipts_.states[end->receipt];
    if (state == Receipts::State::queued) break;
    if (state == Receipts::State::set_aside) continue;
    free_.push_back(end->receipt);
    begun.push(std::move(end->envelope));
  }
  const auto is_spent = [](const Entry& entry) { return !entry.envelope; };
  entries_.erase(std::ranges::remove_if(entries_.begin(), end, is_spent).begin(), end);
  return begun;
}

}  // namespace baton::detail
