#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "transport/src/memory/link_memory.hpp"

// A process that is killed takes its mailbox with it. So the supervisor's node keeps each envelope
// that it has sent to a child's process, with its handles to the same blocks, until the child has
// begun the message, and sends the rest again to the next incarnation.
//
// The child says how far it has come in the message's *receipt*, a byte of the link's memory, which
// outlasts it. It writes `begun` before any of the user's code sees the message, so none runs
// twice.
//
//     queued ---------------------> begun      the envelope is dropped
//        `----> set aside ------------^        (it waits for its batch, or is passed over)
//
// Messages leave `queued` in the order of sending, but a batch may begin after later messages do.

namespace baton::detail {

/// The sender's half. Its connection's lock guards it.
class KeptMessages {
 public:
  struct Entry {
    EnvelopePtr envelope;
    std::uint64_t request = 0;  ///< Under which the connection has its responder, or 0 for a tell.
    std::uint32_t receipt = 0;
    std::uint32_t flow = 0;
  };

  explicit KeptMessages(Receipts& receipts) noexcept : receipts_(receipts) {
    receipts_.sender_waiting = 1;
  }

  /// The receipt for the next message, or 0 while all are in use.
  [[nodiscard]] std::uint32_t next_receipt() noexcept {
    if (free_.empty() && last_ == Receipts::kLast) return 0;
    const auto receipt = free_.empty() ? last_ + 1 : free_.back();
    receipts_.states[receipt] = Receipts::State::queued;
    return receipt;
  }

  /// For a message that has been sent with `next_receipt()`.
  void add(Entry entry) {
    if (free_.empty()) {
      ++last_;
    } else {
      free_.pop_back();
    }
    entries_.push_back(std::move(entry));
  }

  /// Gives up those that have been begun, and asks the child to announce the next.
  [[nodiscard]] MailQueue take_begun() {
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

  /// For a cancelled ask, which will not be sent again: gives up the message, but not its receipt.
  [[nodiscard]] EnvelopePtr empty_out(std::uint64_t request, std::uint32_t receipt) {
    const auto entry = std::ranges::find(entries_, receipt, &Entry::receipt);
    if (entry == entries_.end() || entry->request != request) return nullptr;
    return std::exchange(entry->envelope,
                         std::make_unique<TypedEnvelope<std::monostate>>(std::monostate{}));
  }

  [[nodiscard]] bool has_unbegun() const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
      return receipts_.states[entry.receipt] != Receipts::State::begun;
    });
  }
  /// Once the child is dead: all the others, in the order of sending.
  [[nodiscard]] std::deque<Entry> take_rest() { return std::exchange(entries_, {}); }

 private:
  Receipts& receipts_;
  std::deque<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::uint32_t last_ = 0;
};

}  // namespace baton::detail
