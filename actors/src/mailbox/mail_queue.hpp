#pragma once

#include <span>
#include "baton/detail/envelope.hpp"
#include "baton/detail/unique_function.hpp"

namespace baton::detail {

using MailPtr = std::unique_ptr<Mail>;

/// Mail that is no message, but something to do in its turn.
struct ClosureMail final : Mail {
  explicit ClosureMail(UniqueFunction<void()> what) : closure(std::move(what)) {}
  UniqueFunction<void()> closure;
};

/// First in, first out, with no allocation of its own.
class MailQueue {
 public:
  MailQueue() = default;
  MailQueue(MailQueue&& other) noexcept
      : head_(std::exchange(other.head_, nullptr)), tail_(other.tail_) {}
  MailQueue& operator=(MailQueue other) noexcept {
    std::swap(head_, other.head_);
    std::swap(tail_, other.tail_);
    passed_ = nullptr;
    return *this;
  }
  ~MailQueue() {
    while (pop()) {
    }
  }

  [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }
  [[nodiscard]] const Mail* front() const noexcept { return head_; }
  /// The first, for a queue that has only messages.
  [[nodiscard]] Envelope& first() noexcept { return *head_->envelope(); }
  void clear() noexcept { *this = {}; }
  void push(MailPtr mail) noexcept;
  void push_front(MailPtr mail) noexcept;
  /// Null when there is none.
  MailPtr pop() noexcept;
  MailPtr pop_counted() noexcept;
  /// The first from one of `senders`, which are sorted. Unless they are `new_senders`, the search
  /// goes on from where the last ended.
  MailPtr pop_from(std::span<const SenderTag> senders, bool new_senders) noexcept;
  [[nodiscard]] bool has_from(SenderTag sender) const noexcept;
  /// Moves the asks from `sender` to the end of `asks`, and says how many there were.
  std::uint32_t move_asks_from(SenderTag sender, MailQueue& asks) noexcept;

 private:
  Mail* head_ = nullptr;
  Mail* tail_ = nullptr;
  Mail* passed_ = nullptr;  // The last that `pop_from` has passed over.
};

/// For mail that is known to be a message.
inline EnvelopePtr as_envelope(MailPtr mail) noexcept {
  return EnvelopePtr(mail ? mail.release()->envelope() : nullptr);
}

}  // namespace baton::detail
