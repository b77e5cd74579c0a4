#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "actors/src/channels/ends.hpp"
#include "actors/src/channels/sender_holders.hpp"
#include "actors/src/channels/stream_mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/mailbox/receiver_holders.hpp"
#include "actors/src/runtime/ready_fd.hpp"

namespace baton::detail::channels {

/// The messages of a channel in one node. A sender is a strong ref to the first queue. When the
/// receiver settles in another node it makes a queue there, and this one *moves*: it holds the only
/// strong ref to the new queue, and passes everything on.
///
/// Unlike other mailboxes, it keeps its mail when it finishes.
class Queue final : public StreamMailbox, public Waker {
 public:
  /// `upstream` is the lease of the queue that will move to this one, if any.
  Queue(Messaging& messaging, Profile profile, StrongRefPtr upstream)
      : StreamMailbox(messaging, std::move(profile), upstream ? upstream->target() : nullptr),
        upstream_(std::move(upstream)) {}

  Result<bool> try_send(EnvelopeOffer offered) override;
  void deliver(EnvelopePtr envelope) override;
  void expect_room() override;
  [[nodiscard]] std::uint32_t backlog() override;
  [[nodiscard]] StrongRefPtr destination() override { return copy_of(destination_); }
  void wake() override;
  bool lend_receiver(Responder& child) override;
  void finish(Reason reason) override;
  [[nodiscard]] MailboxStatus status(bool recheck) override;

  /// Null at the end of a stream that has finished.
  Result<EnvelopePtr> take(Patience patience);
  /// True at the first call.
  [[nodiscard]] bool should_warn_of_cut() noexcept { return !has_warned_.exchange(true); }
  /// Null if there is none.
  EnvelopePtr take_queued();
  Result<int> fd();
  /// Whether `take` would return at once. If not, `changed` announces when it may.
  [[nodiscard]] bool is_ready();
  [[nodiscard]] Notifier& changed() noexcept { return changed_; }

  /// Has the first queue finish, so that this one does once all that was sent has come.
  void shut();
  /// Finishes, and drops the mail. That is reported as lost if there is a `why`, which there is not
  /// when the receiver has been dropped.
  void discard(const std::string& why = {});
  /// Only the first call counts. The destination of a later one fails its receiver.
  void move_to(StrongRefPtr destination);
  [[nodiscard]] bool has_moved() const noexcept { return moved_; }

  void count_leases(int change) noexcept { leases_ += change; }
  /// Whether its receiver may be in a message, or in another node.
  [[nodiscard]] bool is_leased() const noexcept { return leases_ != 0; }
  /// A forked child may ask for its receiver when no sender is left.
  [[nodiscard]] bool is_reachable() const noexcept override {
    return is_referenced() || readers_ != 0 || is_leased();
  }

  [[nodiscard]] ReceiverHolder& holder() noexcept { return holder_; }
  [[nodiscard]] SenderKeepers& keepers() noexcept { return keepers_; }
  void add_reader() noexcept { ++readers_; }
  void remove_reader() noexcept;
  /// Whether a receiver in this node takes the mail.
  [[nodiscard]] bool has_reader() const noexcept { return readers_ != 0 && !moved_; }
  /// Whether any mail has been neither taken nor passed on.
  [[nodiscard]] bool has_backlog() { return !is_empty() || holding_; }

 private:
  void attend() override;

  /// Has the next mail call `attend`.
  void expect_mail() { pop(true); }
  void update_fd();
  void pass_on();
  /// False if `held_` has to wait, or the destination has closed.
  bool send_held(const std::shared_ptr<Target>& to);
  void discard_once_ended(const std::shared_ptr<Target>& destination);
  void leave_destination();
  [[nodiscard]] StrongRefPtr copy_of(const StrongRefPtr& member);
  void release(StrongRefPtr& member);
  [[nodiscard]] std::shared_ptr<Queue> self();

  Notifier changed_;
  std::atomic<bool> dry_{false};  // No more mail will come.
  std::atomic<bool> has_warned_{false};
  std::atomic<int> readers_{0};
  std::atomic<int> leases_{0};
  ReceiverHolder holder_{profile().id.node};
  SenderKeepers keepers_;

  std::mutex state_mutex_;
  StrongRefPtr upstream_;
  StrongRefPtr destination_;
  ReadyFd fd_;
  std::atomic<bool> has_fd_{false};
  std::atomic<bool> moved_{false};

  SerialRun passing_;
  PendingSends held_;                  // Only for `passing_`. At most one, out of the queue.
  bool is_refused_ = false;            // Likewise. The destination has closed.
  std::atomic<bool> has_held_{false};  // Whether `held_` has one, and not yet reported as lost.
  std::atomic<bool> holding_{false};
  std::atomic<bool> relays_{false};  // It has passed on mail from other nodes.
};

}  // namespace baton::detail::channels
