#include "actors/src/mailbox/pending_sends.hpp"

#include "actors/src/node/core.hpp"
#include "actors/src/actor/outbox.hpp"

namespace baton::detail {
namespace {

/// No event announces that a descriptor has come free.
constexpr std::chrono::milliseconds kRetryAfter{20};

}  // namespace

Result<bool> Courier::send(Target& target, EnvelopeOffer offered, const std::shared_ptr<Waker>& waker) {
  auto sent = send_or_wake(target, offered, waker);
  if (sent.is_err() && sent.error().kind() == ErrorKind::exhausted) [[unlikely]] {
    Timers& timers = target.core().timers();
    const auto now = timers.now();
    if (!give_up_at_) give_up_at_ = timers.deadline_after(patience_);
    if (now >= *give_up_at_ && lacks_descriptors(sent.error())) {
      give_up_at_ = kNever;
      target.core().log(LogLevel::warning, "the messages to " + in_quotes(target.profile().name) +
                                               " have to wait: " + sent.error().message());
    }
    if (now < *give_up_at_) {
      if (now < retry_at_) return false;  // That timer is still to come.
      retry_at_ = now + kRetryAfter;
      timers.at(retry_at_, [waker] { waker->wake(); });
      return false;
    }
  }
  give_up_at_.reset();
  if (sent.is_err() && sent.error().kind() == ErrorKind::closed && offered->is_unwritable) {
    return Error(ErrorKind::invalid_argument, sent.error().message());
  }
  return sent;
}

}  // namespace baton::detail
