#pragma once

#include <algorithm>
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
  MailQueue& operator=(MailQueue&& from) noexcept {
    MailQueue other(std::move(from));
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
  void push(MailPtr mail) noexcept {
    Mail* added = mail.release();
    added->next = nullptr;
    (head_ == nullptr ? head_ : tail_->next) = added;
    tail_ = added;
  }

  void push_front(MailPtr mail) noexcept {
    if (head_ == nullptr) tail_ = mail.get();
    passed_ = nullptr;
    mail->next = head_;
    head_ = mail.release();
  }

  /// Null when there is none.
  MailPtr pop() noexcept {
    passed_ = nullptr;
    return MailPtr(head_ == nullptr ? nullptr : std::exchange(head_, head_->next));
  }

  MailPtr pop_counted() noexcept {
    if (head_ == nullptr || head_->counted) return pop();
    passed_ = nullptr;
    Mail* before = head_;
    while (before->next != nullptr && !before->next->counted) before = before->next;
    if (before->next == nullptr) return nullptr;
    if (before->next == tail_) tail_ = before;
    return MailPtr(std::exchange(before->next, before->next->next));
  }

  /// The first from one of `senders`, which are sorted. Unless they are `new_senders`, the search
  /// goes on from where the last ended.
  MailPtr pop_from(std::span<const SenderTag> senders, bool new_senders) noexcept {
    if (new_senders) passed_ = nullptr;
    while (true) {
      Mail*& link = passed_ == nullptr ? head_ : passed_->next;
      if (link == nullptr) return nullptr;
      if (std::ranges::binary_search(senders, link->sender)) {
        if (link == tail_) tail_ = passed_;
        return MailPtr(std::exchange(link, link->next));
      }
      link->credit.pass_over();
      passed_ = link;
    }
  }

  [[nodiscard]] bool has_from(SenderTag sender) const noexcept {
    const Mail* mail = head_;
    while (mail != nullptr && mail->sender != sender) mail = mail->next;
    return mail != nullptr;
  }

  /// Moves the asks from `sender` to the end of `asks`, and says how many there were.
  std::uint32_t move_asks_from(SenderTag sender, MailQueue& asks) noexcept {
    std::uint32_t count = 0;
    for (auto all = std::exchange(*this, {}); auto mail = all.pop();) {
      const Envelope* envelope = mail->envelope();
      const bool is_moved = mail->sender == sender && envelope != nullptr && envelope->responder;
      (is_moved ? asks : *this).push(std::move(mail));
      count += is_moved ? 1 : 0;
    }
    return count;
  }

  /// Null unless it has `ask`, and that is cancelled.
  MailPtr pop_withdrawn(AskId ask) {
    Mail* before = nullptr;
    for (Mail** link = &head_; *link != nullptr; before = *link, link = &before->next) {
      const Envelope* envelope = (*link)->envelope();
      if (envelope == nullptr || !envelope->responder.is_withdrawn_by(ask)) continue;
      if (*link == tail_) tail_ = before;
      if (*link == passed_) passed_ = before;
      return MailPtr(std::exchange(*link, (*link)->next));
    }
    return nullptr;
  }

  /// Takes out all the asks that are cancelled.
  MailQueue take_cancelled() {
    MailQueue cancelled;
    for (auto all = std::exchange(*this, {}); auto mail = all.pop();) {
      const Envelope* envelope = mail->envelope();
      const bool is_cancelled = envelope != nullptr && envelope->responder.is_cancelled();
      (is_cancelled ? cancelled : *this).push(std::move(mail));
    }
    return cancelled;
  }

 private:
  Mail* head_ = nullptr;
  Mail* tail_ = nullptr;
  Mail* passed_ = nullptr;  // The last that `pop_from` has passed over.
};

/// For mail that is known to be a message.
inline EnvelopePtr as_envelope(MailPtr mail) noexcept {
  return EnvelopePtr(mail ? mail.release()->envelope() : nullptr);
}

/// The ask's tensors and credit go first, so that they are back by the time of the reply.
inline void drop_cancelled(MailPtr ask) {
  Responder asker = std::move(ask->envelope()->responder);
  ask->credit.count_withdrawn();
  ask.reset();
  asker.fail_as_cancelled();
}

}  // namespace baton::detail
