#pragma once

#include "actors/src/mailbox/mail_queue.hpp"
#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

/// What a supervised child has to do with the pool that it is in. Any thread may call all of it.
class Membership {
 public:
  virtual ~Membership() = default;

  /// Counts `envelope`, which is about to be offered to `incarnation`, as the member's work.
  virtual void count(Envelope& envelope, const Target& incarnation) = 0;
  /// Of the messages that an incarnation never began, gives the pool those that any member may
  /// handle, and returns the rest.
  virtual MailQueue reroute(MailQueue messages) = 0;
  /// The member may be able to take the pool's mail now.
  virtual void note_available() = 0;
  virtual void note_ended() = 0;
  /// Whether the pool has mail that no member could take.
  [[nodiscard]] virtual bool pool_has_mail() = 0;
};

}  // namespace baton::detail
