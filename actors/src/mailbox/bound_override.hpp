#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "actors/src/mailbox/target.hpp"
#include "actors/src/mailbox/waits.hpp"

namespace baton::detail {

/// How far one actor may go past the bounds of mailboxes, to keep a cycle of full ones moving. The
/// service thread grants it, and the actor's own thread uses it.
///
/// - An actor *admits* the senders that are before it in a cycle: it takes their messages while its
///   outbox drains, unless that outbox has grown by more than its *slack*. That lasts. A forwarder
///   in the cycle admits them too, and lets their messages pass those that wait for room.
/// - A *lift* raises the bound of a mailbox for this actor's messages alone, for a second.
/// - What a handler sends past a bound is an *overdraft*. It holds the actor up as its outbox
/// would,
///   or else a producer that feeds the cycle would meet no pressure.
class BoundOverride {
 public:
  struct Admitted {
    const std::vector<SenderTag>* senders = nullptr;  ///< Sorted. Null if it may take no message.
    bool is_new = false;  ///< They differ from the last that were given.
  };

  // For the service thread.

  void admit(SenderTag sender);
  [[nodiscard]] bool admits(SenderTag sender);
  [[nodiscard]] bool is_out_of_slack();
  /// Doubles the slack, and gives it.
  std::size_t add_slack();
  /// Lets the actor have twice as many messages in `target` as are there now, and gives how many.
  std::uint32_t lift(Target& target);
  void forgive_overdraft(Target& target);

  // For the actor's thread.

  [[nodiscard]] Admitted admitted(std::size_t outbox_size);
  void on_outbox_drained();
  void add_overdraft(Target& target);
  /// Whether it has an overdraft. If so that wait is listed, and `waker` is woken when it may be
  /// over.
  [[nodiscard]] bool is_overdrawn(const std::shared_ptr<Waker>& waker);
  [[nodiscard]] bool may_be_overdrawn() const noexcept { return has_overdraft_; }
  /// As `Outbox::renew_wait`.
  void renew_wait() noexcept { overdraft_wait_.renew(); }
  void on_actor_ended() noexcept { overdraft_wait_.end(); }

  /// How many messages past its bound `target` takes from this actor. For any thread.
  [[nodiscard]] std::uint32_t extra_room(const Target& target);

 private:
  static constexpr std::size_t kLeastSlack = 32;

  std::mutex mutex_;
  std::vector<SenderTag> senders_;
  bool has_new_senders_ = false;
  std::vector<SenderTag> senders_in_use_;  // A copy for the actor's thread.
  std::optional<std::size_t> first_size_;  // Of the outbox, since it was last empty.
  std::size_t slack_ = kLeastSlack;
  bool is_out_of_slack_ = false;

  std::atomic<bool> has_lift_{false};
  std::vector<ActorId> lifted_;
  std::uint32_t extra_room_ = 0;  // One for all, so that many workers need few doublings.
  Deadline lifted_until_;

  std::atomic<bool> has_overdraft_{false};
  std::set<std::weak_ptr<Target>, std::owner_less<>> overdrafts_;
  Waiting overdraft_wait_;  // For the first of those. Only the actor's thread uses it.
};

}  // namespace baton::detail
