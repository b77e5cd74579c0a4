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
  std::optional<Sent> send_next(Target& target, const std::shared_ptr<Waker>& waker);

 private:
  /// False once the shortage has outlasted its patience.
  bool outwaits(const Error& shortage, Target& target, const std::shared_ptr<Waker>& waker);

  std::optional<Timeout> patience_;
  std::optional<Deadline> give_up_at_;
  Deadline retry_at_;
};

}  // namespace baton::detail
