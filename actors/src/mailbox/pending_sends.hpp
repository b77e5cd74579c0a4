#pragma once

#include "actors/src/mailbox/mail_queue.hpp"
#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

/// Mail for one target, held in order until that has room. One thread uses it at a time.
class PendingSends : public MailQueue {
 public:
  /// A message that has left. The envelope is null if the target has taken it.
  struct Sent {
    EnvelopePtr envelope;
    std::optional<Error> error;

    /// Whether it has failed because the target has closed.
    [[nodiscard]] bool is_refused() const { return error && error->kind() == ErrorKind::closed; }
  };

  /// Mostly the senders can no longer be told of a failure. So a shortage (`exhausted`), which may
  /// soon be over, counts as a lack of room for `patience`, and one of descriptors for as long as
  /// it lasts, with a line in the log. With no `patience`, every failure is given as it comes.
  explicit PendingSends(std::optional<Timeout> patience = std::chrono::seconds(1)) noexcept
      : patience_(patience) {}

  /// Runs the closures at the front, and tries the first message. Empty if there is none, or if it
  /// has to wait: then `waker` is woken once there may be room.
  std::optional<Sent> send_next(Target& target, const std::shared_ptr<Waker>& waker) {
    auto mail = pop();
    for (; mail && mail->envelope() == nullptr; mail = pop())
      static_cast<ClosureMail&>(*mail).closure();
    if (!mail) return std::nullopt;

    auto envelope = as_envelope(std::move(mail));
    if (envelope->responder.is_cancelled()) [[unlikely]] {
      return Sent{std::move(envelope), cancelled_error()};
    }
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
    return Sent{
        std::move(envelope),
        is_handle ? Error(ErrorKind::invalid_argument, sent.error().message()) : sent.error()};
  }

 private:
  /// False once the shortage has outlasted its patience.
  bool outwaits(const Error& shortage, Target& target, const std::shared_ptr<Waker>& waker) {
    constexpr std::chrono::milliseconds kRetryAfter{20};  // No event announces a free descriptor.
    Timers& timers = target.runtime().timers();
    const auto now = timers.now();
    if (!give_up_at_) give_up_at_ = timers.deadline_after(*patience_);
    if (now >= *give_up_at_ && lacks_descriptors(shortage)) {
      give_up_at_ = kNever;
      target.runtime().log(LogLevel::warning, "the messages to " +
                                                  in_quotes(target.profile().name) +
                                                  " have to wait: " + shortage.message());
    }
    if (now >= *give_up_at_) return false;
    if (now < retry_at_) return true;  // That timer is still to come.
    retry_at_ = now + kRetryAfter;
    timers.at(retry_at_, [waker] { waker->wake(); });
    return true;
  }

  std::optional<Timeout> patience_;
  std::optional<Deadline> give_up_at_;
  Deadline retry_at_;
};

}  // namespace baton::detail
