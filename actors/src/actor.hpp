#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/inspection/activity.hpp"
#include "actors/src/mailbox.hpp"
#include "actors/src/outbox.hpp"
#include "actors/src/timers.hpp"
#include "baton/detail/behavior.hpp"

namespace baton::detail {

class Forwarder;

/// A mailbox that runs a user's struct: on the workers as CAF resumes it, or on a thread of its
/// own.
///
/// In each turn it takes the first of: an order to end; the continuation of a suspended handler;
/// urgent errands, such as replies; the mailbox, unless the outbox has to drain first. Then it
/// takes only what its `Relief` admits.
class Actor final : public Mailbox, public Job, public Waker {
 public:
  using Errand = UniqueFunction<void()>;

  Actor(const std::shared_ptr<Core>& core, Profile profile, std::unique_ptr<Behavior> behavior);

  /// For a supervised actor, before it starts: the ref that outlasts it, and that it has for
  /// itself.
  void set_lasting_ref(PinPtr ref) noexcept { lasting_ref_ = std::move(ref); }
  /// Call it once, after `open`.
  void start();
  /// In place of `start`: the calling thread is its dedicated one, until it has ended.
  void run_here();

  void obey(Command command) override;
  void abort(Reason reason) override;
  void wake() override;
  /// Drains it, and has it end for `reason` unless another comes first.
  void drain_for(Reason reason);
  /// Has it run `errand` before its next message.
  void run_soon(Errand errand) { push_urgent(std::move(errand)); }
  /// A monitored actor has stalled.
  void notify_stalled(Stalled stalled);

  /// Closes it, and gives the messages that it has not begun to `keeper`.
  void hand_mail_to(Forwarder& keeper);

  [[nodiscard]] bool is_draining() const noexcept { return draining_; }
  [[nodiscard]] const Activity& activity() const noexcept { return activity_; }
  /// Whether it has been told to end without taking another message.
  [[nodiscard]] bool is_stopping() const noexcept { return is_closed() && !draining_; }
  [[nodiscard]] SenderTag sender_in_hand() const noexcept {
    return sender_in_hand_.load(std::memory_order_relaxed);  // As in `Activity`.
  }

  /// Whether a message from this node is in its mailbox, or in its handler.
  [[nodiscard]] bool has_local_work();

  /// Null until it has been in a cycle of full mailboxes, as most actors never are.
  [[nodiscard]] Relief* relief() const noexcept { return relief_; }
  /// For the service thread.
  Relief& make_relief();
  [[nodiscard]] std::uint32_t extra_room(const Target& target) const {
    Relief* granted = relief();
    return granted == nullptr ? 0 : granted->extra_room(target);
  }

  // These are for the thread that is running the actor.

  /// The ref that users know it by.
  [[nodiscard]] PinPtr pin_self(const void* type);
  /// Of the ask in hand. Null for most.
  [[nodiscard]] const std::shared_ptr<AskDeadline>& deadline() const noexcept { return deadline_; }
  [[nodiscard]] Timeout time_left() const;
  /// For work on behalf of other asks than that, such as a batch. Gives the deadline that it had.
  std::shared_ptr<AskDeadline> exchange_deadline(std::shared_ptr<AskDeadline> deadline) noexcept {
    return std::exchange(deadline_, std::move(deadline));
  }
  /// If an ask's `deadline` has passed, counts the ask as expired and gives the error for its
  /// asker.
  [[nodiscard]] std::optional<Error> expire(Deadline deadline) const;
  /// For whoever has spawned it. The same, unless it is supervised.
  [[nodiscard]] PinPtr pin_incarnation() { return resurrect(); }
  /// Whether `target` is the ref by which this incarnation is supervised.
  [[nodiscard]] bool is_supervised_as(const Target& target) const noexcept {
    return lasting_ref_ && lasting_ref_->target().get() == &target;
  }
  /// What takes back its messages when it ends. Null unless this node supervises it.
  [[nodiscard]] Forwarder* keeper() const;
  void post(const PinPtr& to, Letter letter);
  /// As `Target::try_send`, but what the actor sends to itself always fits.
  Result<bool> offer(Target& target, Letter letter);
  /// Whether earlier messages for `target` are still in the outbox, which a new one must not pass.
  [[nodiscard]] bool is_behind_with(const Target& target);
  /// For a handler that is about to sleep, perhaps until its own messages have had an effect: sends
  /// what fits, and has the thread woken when more may.
  void keep_sending();
  void when_ready(const std::shared_ptr<ReplySlot>& slot, Errand errand);
  void suspend(const std::shared_ptr<ReplySlot>& slot, Errand resume);
  TimerId start_timer(Timeout delay, bool repeat, Errand errand);
  void cancel_timer(TimerId id);
  void monitor(const std::shared_ptr<Target>& other);
  void demonitor(Target& other);

 private:
  struct Timer {
    Timers::Key key;
    std::chrono::nanoseconds period;  // Zero for one that does not repeat.
    Errand errand;
  };

  /// What the actor waits for, apart from messages. Most actors never need it.
  struct Plans {
    std::uint64_t last_id = 0;
    std::map<std::uint64_t, Timer> timers;
    std::map<std::uint64_t, Errand> continuations;
    std::map<ActorId, Presence::MonitorId> monitors;
    Errand resume;
    Waiting suspension;
    std::optional<Credit> suspended_tell;  // Set while a handler that waits has no asker.
    std::size_t commitments = 0;  // Continuations and single timers, which keep it running.
  };

  // actor.cpp: the turns.
  void attend() override;
  void on_unreferenced() override { poke(); }
  Status run(std::size_t budget) override;
  void run_alone();
  Status turn(std::size_t turns);
  bool attend_to_alerts();
  [[nodiscard]] bool has_run_out();
  [[nodiscard]] bool is_overdrawn();
  Popped pop_while_blocked();
  [[nodiscard]] Reason why_run_out();
  void handle(Mail& mail);
  /// False if it threw.
  bool guard(FunctionRef<void()> user_code, Responder* asker = nullptr);
  void report_lost_tell(const Error& error);
  void end_suspended_tell(bool is_lost);
  void request_end(Reason reason, bool at_once);
  void wind_up(const Reason& reason);
  void flush_outbox();
  void undelivered(const PinPtr& to, EnvelopePtr envelope, Error error);
  void push_errand(Errand errand);
  void push_urgent(Errand errand);
  [[nodiscard]] std::shared_ptr<Actor> self();

  // actor_plans.cpp: timers, continuations and monitors.
  Plans& plans();
  [[nodiscard]] bool is_suspended() const noexcept { return plans_ && plans_->resume; }
  Timers::Key arm(std::uint64_t id, Deadline due);
  void ring(std::uint64_t id);
  void drop_plans();

  std::unique_ptr<Behavior> behavior_;
  PinPtr lasting_ref_;
  Context context_{*this};
  Outbox outbox_;
  std::unique_ptr<Plans> plans_;
  Activity activity_;
  std::shared_ptr<AskDeadline> deadline_;
  bool launched_ = false;
  bool started_ = false;
  bool blocked_ = false;  // Counted in the stats.
  bool has_run_ = false;  // Since it last said that it has nothing to do but wait for room.
  std::atomic<bool> sleeps_while_blocked_{false};
  std::atomic<bool> may_have_room_{false};
  std::atomic<bool> is_local_in_hand_{false};
  std::atomic<SenderTag> sender_in_hand_{0};
  std::unique_ptr<Relief> own_relief_;
  std::atomic<Relief*> relief_{nullptr};

  // Set from any thread, followed by `poke`.
  std::atomic<bool> alert_{false};  // Something below has changed.
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> draining_{false};
  std::atomic<bool> resumable_{false};
  std::mutex alert_mutex_;
  std::optional<Reason> ending_;
  Reason drained_for_;
  MailQueue urgent_;
  bool wound_up_ = false;

  std::atomic<bool> due_{false};  // In place of the run queue, for a thread of its own.
  Signal due_signal_;
};

/// `invalid_argument` unless the options that every actor has are within their limits.
Result<void> check(const SpawnOptions& options);

/// What the exception being handled says.
std::string current_exception_text();

}  // namespace baton::detail
