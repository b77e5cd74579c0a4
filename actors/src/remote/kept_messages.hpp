#pragma once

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

  explicit KeptMessages(Receipts& receipts) noexcept;

  /// The receipt for the next message, or 0 while all are in use.
  [[nodiscard]] std::uint32_t next_receipt() noexcept;
  /// For a message that has been sent with `next_receipt()`.
  void add(Entry entry);

  /// Gives up those that have been begun, and asks the child to announce the next.
  [[nodiscard]] MailQueue take_begun();
  /// Once the child is dead: all the others, in the order of sending.
  [[nodiscard]] std::deque<Entry> take_rest() { return std::exchange(entries_, {}); }

 private:
  Receipts& receipts_;
  std::deque<Entry> entries_;
  std::vector<std::uint32_t> free_;
  std::uint32_t last_ = 0;
};

}  // namespace baton::detail
