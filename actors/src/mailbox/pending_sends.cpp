#include "actors/src/mailbox/pending_sends.hpp"

namespace baton::detail {

std::optional<PendingSends::Sent> PendingSends::send_next(Target& target,
                                                          const std::shared_ptr<Waker>& waker) {
  auto mail = pop();
  for (; mail && mail->envelope() == nullptr; mail = pop())
    static_cast<ClosureMail&>(*mail).closure();
  if (!mail) return std::nullopt;

  auto envelope = as_envelope(std::move(mail));
  auto sent = target.send_or_wake(envelope, waker);
  const auto is = [&](ErrorKind kind) {
    return patience_ && sent.is_err() && sent.error().kind() == kind;
  };
  const bool is_short = is(ErrorKind::exhausted) && outwaits(sent.error(), target, waker);
  if (!is_short) give_up_at_.reset();
  if (is_short || (sent.is_ok() && !*sent)) {
    push_front(std::move(envelope));
    return std::nullopt;
  }
  if (sent.is_ok()) return Sent{std::move(envelope)};
  // So that `closed` always means the target, and never a handle in the message.
  const bool is_handle = is(ErrorKind::closed) && envelope->is_unwritable;
  return Sent{std::move(envelope), is_handle
                                       ? Error(ErrorKind::invalid_argument, sent.error().message())
                                       : sent.error()};
}

bool PendingSends::outwaits(const Error& shortage, Target& target,
                            const std::shared_ptr<Waker>& waker) {
  constexpr std::chrono::milliseconds kRetryAfter{20};  // No event announces a free descriptor.
  Timers& timers = target.runtime().timers();
  const auto now = timers.now();
  if (!give_up_at_) give_up_at_ = timers.deadline_after(*patience_);
  if (now >= *give_up_at_ && lacks_descriptors(shortage)) {
    give_up_at_ = kNever;
    target.runtime().log(LogLevel::warning, "the messages to " + in_quotes(target.profile().name) +
                                                " have to wait: " + shortage.message());
  }
  if (now >= *give_up_at_) return false;
  if (now < retry_at_) return true;  // That timer is still to come.
  retry_at_ = now + kRetryAfter;
  timers.at(retry_at_, [waker] { waker->wake(); });
  return true;
}

}  // namespace baton::detail
