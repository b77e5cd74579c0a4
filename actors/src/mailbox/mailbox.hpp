#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "actors/src/mailbox/bound_override.hpp"
#include "actors/src/mailbox/mail_queue.hpp"
#include "actors/src/mailbox/mailbox_status.hpp"
#include "actors/src/mailbox/registry.hpp"

namespace baton::detail {

/// A bounded queue in this node that any process can send to. A subclass takes the mail out.
///
/// Mail from this node is counted here. Mail from another is bounded by its sender's credit, so
/// the thread that polls a ring never has to wait.
///
/// The mailbox is *attended* from the `attend()` call that new mail causes until `pop` finds it
/// idle. There is no further call in between, so whatever `attend` starts runs alone.
class Mailbox : public Target {
 public:
  /// Numbers that peers know without being told.
  static constexpr std::uint64_t kSpawnInbox =
      1;                                       ///< In a spawned process, takes its spawn request.
  static constexpr std::uint64_t kHosted = 2;  ///< The actor that it then runs.
  static constexpr std::uint64_t kDirectory = 3;  ///< Answers lookups.
  static constexpr std::uint64_t kSurveyor = 4;   ///< Answers a parent that is winding down.

  /// `profile.id` is filled in, unless its number is one of the above.
  Mailbox(Messaging& messaging, Profile profile);

  /// Makes it reachable, and gives the first strong ref. Call it once. `closed` after the node's
  /// shutdown.
  Result<StrongRefPtr> open();

  Result<bool> try_send(EnvelopeOffer offered) override;
  Result<bool> try_send_past_capacity(EnvelopeOffer offered) final;
  /// Takes a message whose room is paid for, or does not matter. If closed, it gives it up.
  virtual void deliver(EnvelopePtr envelope);

  void withdraw_ask(AskId ask) override;

  [[nodiscard]] std::uint32_t backlog() override;
  [[nodiscard]] bool has_mail_from(SenderTag sender);
  /// Null until it has been in a cycle of full mailboxes, as most never are.
  [[nodiscard]] BoundOverride* bound_override() const noexcept { return bound_override_; }
  /// For the service thread.
  BoundOverride& make_bound_override();
  /// Where it passes its mail on to, if it does.
  [[nodiscard]] virtual StrongRefPtr destination() { return nullptr; }

  /// By default `drain`, `stop` and `kill` all `finish` at once.
  void obey(Command command) override;
  /// Has it `finish` soon, whatever it is waiting for.
  virtual void abort(Reason reason) { finish(std::move(reason)); }

  /// A monitored actor has stalled.
  virtual void notify_stalled(const Stalled& /*stalled*/) {}
  /// For a forked child that has inherited its receiver. False unless it is a channel's queue.
  virtual bool lend_receiver(Responder& /*child*/) { return false; }

  /// No process holds its token any longer, and all that the holders sent has been delivered.
  void token_released();
  [[nodiscard]] bool is_referenced() const noexcept { return tokens_ != 0; }
  /// A strong ref, even if the last has just gone, unless it has been told of that.
  [[nodiscard]] StrongRefPtr strong_ref_if_referenced() {
    return is_referenced() ? resurrect() : nullptr;
  }
  /// Whether the registry has to keep it once it has finished.
  [[nodiscard]] virtual bool is_reachable() const noexcept { return is_referenced(); }
  /// For an inherited mailbox, whose lock may be held for good: `Traffic::taken`.
  [[nodiscard]] std::uint64_t taken_at_fork() const noexcept { return popped_; }
  /// Whether another node of this host has a strong ref to it, or is being sent one.
  [[nodiscard]] bool is_referenced_elsewhere();

  struct Traffic {
    std::uint64_t queued = 0;
    std::uint64_t taken = 0;
    std::uint64_t dropped = 0;
    std::uint64_t restarts = 0;
    std::uint64_t capacity = 0;  ///< Zero for that of its profile.
  };

  /// For the inspector. Closures count as mail.
  [[nodiscard]] virtual Traffic traffic();

  // For a wind-down, from any thread.

  /// What it is doing. With `recheck`, a sleeping handler is asked to look again first.
  [[nodiscard]] virtual MailboxStatus status(bool recheck);
  virtual void begin_wind_down() {}
  /// Ends with `closed` whatever it is waiting for.
  virtual void cut_wait() {}

 protected:
  struct Popped {
    MailPtr mail;
    bool idle = false;  ///< No longer attended. With neither, `poke` was called: look again.
  };

  virtual void attend() = 0;
  virtual void on_unreferenced() = 0;

  /// The next mail, unless `paused`. Its sender has its room back. Mail that came just before a
  /// pause causes no `attend()`, so whatever ends the pause has to `poke`.
  Popped pop(bool paused = false);
  /// The same, and adds the mail to `held` before it is seen to have left.
  Popped pop_into(std::atomic<std::uint64_t>& held);
  /// The same as `pop`, but as `MailQueue::pop_from`.
  Popped pop_from(std::span<const SenderTag> senders, bool new_senders);
  [[nodiscard]] bool is_empty();
  /// Has the mailbox attended, or its attendant look again, though no mail came.
  void poke();
  /// Queues mail that needs no room, and is taken even after `close`. False once it has finished.
  bool push_uncounted(MailPtr mail);

  /// Empties a mailbox that is closed.
  [[nodiscard]] MailQueue take_all();
  [[nodiscard]] MailQueue take_asks_from(SenderTag sender);
  /// For a message that will never be handled here: fails its asker, or reports it as lost, or
  /// leaves it to a sender that keeps it.
  void give_up(Envelope& envelope, const Error& error);

  /// Ends it, and gives up the messages that are left. Only the first call counts.
  virtual void finish(Reason reason);

  /// Both tell the registry that it has ended: before its monitors are told, and after.
  void note_finished();
  void note_announced() { messaging().registry.count_announced(); }
  /// Leaves the registry, if it has ended and nothing can reach it.
  void forget_if_unreachable();
  /// A strong ref even if all others have gone, which makes it referenced again.
  [[nodiscard]] StrongRefPtr resurrect();
  [[nodiscard]] Error pushed_out_error() const;

  struct Attendance {
    bool is_attended = false;
    std::uint64_t pokes = 0;
  };
  [[nodiscard]] Attendance attendance();

  /// Of the last that it has made.
  [[nodiscard]] BlockId token_id() const noexcept { return token_id_; }
  /// One more token, which keeps it referenced.
  [[nodiscard]] StorageRef new_token();

 private:
  [[nodiscard]] std::shared_ptr<Peer> host() override;
  [[nodiscard]] std::optional<StorageRef> revive() override;
  void push(MailPtr mail, std::unique_lock<LightMutex>& lock);
  Popped hand_over(MailPtr mail, std::unique_lock<LightMutex>& lock);

  LightMutex mutex_;
  MailQueue queue_;
  std::uint64_t pushed_ = 0;
  std::uint64_t popped_ = 0;
  std::uint32_t counted_ = 0;
  std::atomic<BlockId> token_id_{0};
  std::atomic<int> tokens_{0};  // Above 1 only when `resurrect` has overtaken `token_released`.
  bool attended_ = false;
  bool poked_ = false;
  bool finished_ = false;
  std::uint64_t dropped_ = 0;
  std::uint64_t pokes_ = 0;
  std::uint64_t spawner_;  // As in `MailboxStatus`.
  std::unique_ptr<BoundOverride> own_bound_override_;
  std::atomic<BoundOverride*> bound_override_{nullptr};
};

/// That of the actor which the calling thread runs, if it is one of `runtime`'s, or else zero.
std::uint64_t number_of_this_actor(const Runtime& runtime) noexcept;

}  // namespace baton::detail
