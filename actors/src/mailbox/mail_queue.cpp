#include "actors/src/mailbox/mail_queue.hpp"

#include <algorithm>

namespace baton::detail {

void MailQueue::push(MailPtr mail) noexcept {
  Mail* added = mail.release();
  added->next = nullptr;
  (head_ == nullptr ? head_ : tail_->next) = added;
  tail_ = added;
}

void MailQueue::push_front(MailPtr mail) noexcept {
  if (head_ == nullptr) tail_ = mail.get();
  passed_ = nullptr;
  mail->next = head_;
  head_ = mail.release();
}

MailPtr MailQueue::pop() noexcept {
  passed_ = nullptr;
  return MailPtr(head_ == nullptr ? nullptr : std::exchange(head_, head_->next));
}

MailPtr MailQueue::pop_counted() noexcept {
  if (head_ == nullptr || head_->counted) return pop();
  passed_ = nullptr;
  Mail* before = head_;
  while (before->next != nullptr && !before->next->counted) before = before->next;
  if (before->next == nullptr) return nullptr;
  if (before->next == tail_) tail_ = before;
  return MailPtr(std::exchange(before->next, before->next->next));
}

MailPtr MailQueue::pop_from(std::span<const SenderTag> senders, bool new_senders) noexcept {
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

bool MailQueue::has_from(SenderTag sender) const noexcept {
  const Mail* mail = head_;
  while (mail != nullptr && mail->sender != sender) mail = mail->next;
  return mail != nullptr;
}

std::uint32_t MailQueue::move_asks_from(SenderTag sender, MailQueue& asks) noexcept {
  std::uint32_t count = 0;
  for (auto all = std::exchange(*this, {}); auto mail = all.pop();) {
    const Envelope* envelope = mail->envelope();
    const bool is_moved = mail->sender == sender && envelope != nullptr && envelope->responder;
    (is_moved ? asks : *this).push(std::move(mail));
    count += is_moved ? 1 : 0;
  }
  return count;
}

}  // namespace baton::detail
