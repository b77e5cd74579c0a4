#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "actors/src/actor/activity.hpp"
#include "actors/src/actor/actor_loop.hpp"
#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/actor/handed_posts.hpp"
#include "actors/src/actor/handler_threads.hpp"
#include "actors/src/actor/handlings.hpp"
#include "actors/src/actor/open_streams.hpp"
#include "actors/src/actor/outbox.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "baton/detail/behavior.hpp"

namespace baton::detail {

class Forwarder;

/// A mailbox that runs a user's struct: on the workers as CAF resumes it, or on a thread of its
/// own.
///
/// In each turn it takes the first of: an order to end; the next part of a `Handling`; urgent
/// closures, such as replies; the mailbox, unless all its slots are taken or the outbox has to
/// drain first. Then it takes only what its `BoundOverride` admits. Side work, such as a step of
/// its `ActorLoop`, takes turns with the mailbox.
class Actor final : public Mailbox, public Job, public Waker, public RunningActor {
 public:
  using Closure = UniqueFunction<void()>;

  Actor(Messaging& messaging, Profile profile, std::unique_ptr<Behavior> behavior,
        std::uint32_t max_concurrency);

  /// The one that the calling thread runs, or null.
  [[nodiscard]] static Actor* current() noexcept { return static_cast<Actor*>(this_thread.actor); }

  /// For a supervised actor, before it starts: the ref that outlasts it, and that it has for
  /// itself.
  void set_lasting_ref(StrongRefPtr ref) noexcept {
    lasting_target_ = ref ? ref->target().get() : nullptr;
    lasting_ref_ = std::move(ref);
  }
  /// Call it once, after `open`.
  void start();
  /// In place of `start`: the calling thread is its dedicated one, until it has ended.
  void run_here();

  void obey(Command command) override;
  void abort(Reason reason) override;
  void wake() override;
  /// Drains it, and has it end for `reason` unless another comes first.
  void drain_for(Reason reason);
  /// Has it run `closure` before its next message.
  void run_soon(Closure closure) { push_urgent(std::move(closure)); }
  void notify_stalled(const Stalled& stalled) override;

  /// Closes it, and gives the messages that it has not begun to `keeper`.
  void hand_mail_to(Forwarder& keeper);

  [[nodiscard]] std::uint32_t max_concurrency() const noexcept { return max_concurrency_; }
  [[nodiscard]] bool is_draining() const noexcept { return draining_; }
  [[nodiscard]] const Activity& activity() const noexcept { return activity_; }
  [[nodiscard]] Activity& activity() noexcept { return activity_; }
  /// Whether it has been told to end without taking another message.
  [[nodiscard]] bool is_stopping() const noexcept { return is_closed() && !draining_; }
  [[nodiscard]] SenderTag sender_in_hand() const noexcept {
    return sender_in_hand_.load(std::memory_order_relaxed);  // As in `Activity`.
  }

  /// Whether a message from this node is in its mailbox, or in its handler.
  [[nodiscard]] bool has_local_work();

  [[nodiscard]] std::uint32_t extra_room(const Target& target) const {
    BoundOverride* granted = bound_override();
    return granted == nullptr ? 0 : granted->extra_room(target);
  }

  [[nodiscard]] OpenStreams& streams() noexcept { return streams_; }
  /// Queues a step of one of those, which needs no room and is taken even in a drain.
  void queue_own(MailPtr step) { push_uncounted(std::move(step)); }
  /// Whether a message, a callback or an order is waiting for its turn.
  [[nodiscard]] bool has_work_waiting() { return alert_ || has_side_work_ || !is_empty(); }

  // actor_handlings.cpp.

  [[nodiscard]] const Handlings& handlings() const noexcept { return handlings_; }
  [[nodiscard]] bool is_full() const noexcept { return handlings_.size() >= max_concurrency_; }
  /// Whether any handler has begun and not finished.
  [[nodiscard]] bool is_handling() const noexcept {
    return activity_.read().in_handler || !handlings_.empty();
  }
  /// For a thread whose `current` it is: whether that is one of its `HandlerThreads`. Those may
  /// send, and use timers, callbacks and monitors, as its own does.
  [[nodiscard]] bool is_on_handler_thread() const noexcept {
    return max_concurrency_ != 1 && this_thread.wait_state != &wait_state_ && current() == this;
  }
  /// Has its own thread run `part` as a handler of the message with that id, which is then finished
  /// with unless it has suspended or changed its place. It does nothing once the message is. From
  /// any thread.
  void go_on_with(std::uint64_t id, UniqueFunction<void(Handling&)> part);
  /// From any thread, for `ActorLoop`.
  void adopt(std::shared_ptr<ActorLoop> loop);
  [[nodiscard]] bool needs_loop() const noexcept;
  void ask_for_side_work();

  // These are for its own thread.

  [[nodiscard]] bool can_keep_in_hand() const noexcept { return !is_full() && !has_run_on_stop_; }
  /// Has the message being handled, if any, take up a slot until `go_on_with` is done with it.
  HandlingPtr keep_in_hand(Handling::Place place);
  /// As `HandlerThreads::reserve`. Only the first call makes a host.
  Result<void> reserve_thread(FunctionRef<HandlerThreads::Host()> make_host);
  void run_on_thread(HandlingPtr handling, HandlerThreads::Work work);
  /// Keeps the message of a coroutine in hand, with its `responder`, and calls `resume` once `slot`
  /// is ready. A cancellation, `kill`, a link and a wind-down destroy `resume` instead, but the
  /// last waits if it `is_sleep`.
  void suspend(const std::shared_ptr<ReplySlot>& slot, Responder& responder, bool is_sleep,
               UniqueFunction<void(Responder&)> resume);
  /// As `Context::is_cancelled`.
  [[nodiscard]] bool is_cancelled() const;

  // actor_wind_down.cpp.

  [[nodiscard]] MailboxStatus status(bool recheck) override;
  /// Stops its timers.
  void begin_wind_down() override;
  void cut_wait() override;
  [[nodiscard]] bool is_winding_down() const noexcept { return winding_down_; }
  [[nodiscard]] bool is_killed();
  /// Whether it is ending without waiting for its handlers.
  [[nodiscard]] bool is_interrupted() const noexcept { return interrupted_; }
  /// Whether it was ordered to end, and did not just run out of mail.
  [[nodiscard]] bool was_stopped();
  /// A supervisor's timers go on in a wind-down, and it ends after its children.
  void mark_as_supervisor() noexcept { is_supervisor_ = true; }
  void mark_as_server() noexcept { is_server_ = true; }
  [[nodiscard]] bool runs_users_code() const noexcept {
    return profile().counts_losses && !is_server_;
  }
  bool begin_owing(Owed reply) noexcept override;
  void end_owing(Owed reply) noexcept override;
  /// Why the senders that it has at its end are lost, though it has not failed.
  [[nodiscard]] channels::Dropping dropping_at_end() const noexcept;
  [[nodiscard]] channels::Dropping dropping() const noexcept { return dropping_; }

  // These are for the thread that is running the actor.

  /// Whether `error`, which has left a handler, only says that a wait was ended because the actor
  /// is ending. That is no failure.
  [[nodiscard]] bool is_excused(const Error& error);
  /// For a behavior that has passed such an error to the asker by itself.
  void note_given_up() noexcept { has_given_up_ = true; }
  /// As `ContextAccess::put_off`.
  TimerId put_off(Timeout delay, Closure closure);

  /// The ref that users know it by.
  [[nodiscard]] StrongRefPtr strong_ref_self(const void* type);
  /// Set once it has failed or been killed, though it may still be running.
  [[nodiscard]] std::optional<Reason> failure();
  [[nodiscard]] channels::SendersInHand& senders_in_hand() noexcept { return senders_in_hand_; }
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
  [[nodiscard]] StrongRefPtr strong_ref_incarnation() { return resurrect(); }
  /// Whether `target` is the ref by which this incarnation is supervised.
  [[nodiscard]] bool is_supervised_as(const Target& target) const noexcept {
    return lasting_target_ == &target;
  }
  /// What takes back its messages when it ends. Null unless this node supervises it.
  [[nodiscard]] Forwarder* keeper() const;
  void post(const StrongRefPtr& to, EnvelopeOffer offered);
  /// As `Target::try_send`, but what the actor sends to itself always fits.
  Result<bool> offer(Target& target, EnvelopeOffer offered);
  /// Whether earlier messages for `target` are still in the outbox, which a new one must not pass.
  [[nodiscard]] bool is_behind_with(const Target& target);
  void keep_sending() override;
  /// A wind-down may fail `slot`, or the one that it only `echoes`.
  void when_ready(const std::shared_ptr<ReplySlot>& slot, Closure closure,
                  const std::shared_ptr<ReplySlot>& echoes = nullptr);
  TimerId start_timer(Timeout delay, bool repeat, Closure closure);
  void cancel_timer(TimerId id);
  void monitor(const std::shared_ptr<Target>& other);
  void demonitor(Target& other);

 private:
  struct Timer {
    Timers::Key key;
    std::chrono::nanoseconds period;  // Zero for one that does not repeat.
    Closure closure;
    bool is_put_off = false;
    bool is_commitment = false;
  };

  struct Continuation {
    Closure closure;
    std::weak_ptr<ReplySlot> awaited;
  };

  struct Monitor {
    CafActor::MonitorId id;
    std::shared_ptr<Target> other;
  };

  /// What only the actor's own thread can tell a survey.
  struct Notes {
    std::vector<ActorId> awaited_by_callbacks;
    bool has_single_timer = false;  // That is due within the limit.
  };
  /// Of the notes. A survey asks for them, and they hold until another handler has run.
  enum class Freshness : std::uint8_t { stale, asked_for, being_taken, fresh };
  enum class InHand : std::uint8_t { other, tell, callback };

  /// What the actor waits for, apart from messages. Most actors never need it.
  struct Plans {
    std::map<std::uint64_t, Timer> timers;
    std::map<std::uint64_t, Continuation> continuations;
    std::map<ActorId, Monitor> monitors;
    std::set<std::uint64_t> due_timers;    // Only with several slots: see `note_due`.
    std::optional<Deadline> stays_until;   // For its promises.
    std::optional<Deadline> drains_until;  // For the replies to its asks.
    std::size_t commitments = 0;  // Continuations and single timers, which keep it running.
  };

  [[nodiscard]] Target& target() noexcept override { return *this; }
  [[nodiscard]] const std::string& name() const noexcept override { return profile().name; }
  [[nodiscard]] const Scheduler& scheduler() const noexcept override {
    return runtime().scheduler();
  }
  [[nodiscard]] std::uint64_t traced_call() const noexcept override;
  [[nodiscard]] bool has_deadline() const noexcept override {
    return handlings_.has_deadline() || (!is_on_handler_thread() && deadline_ != nullptr);
  }
  void release_unwound_senders() noexcept override {
    if (!is_on_handler_thread()) senders_in_hand_.release_unwound();
  }

  // actor.cpp: the turns.
  void attend() override;
  void on_unreferenced() override { poke(); }
  Status run(std::size_t budget) override;
  void run_alone();
  /// Has a handler that sleeps check again, wherever it sleeps.
  void wake_thread();
  void run_on_start();
  void attend_to_outbox();
  Status turn(std::size_t turns);
  bool attend_to_alerts();
  [[nodiscard]] bool has_run_out();
  [[nodiscard]] bool is_overdrawn();
  Popped pop_while_blocked();
  [[nodiscard]] Reason why_run_out();
  void handle(Mail& mail);
  /// False if it threw, unless that has cost nothing.
  bool guard(FunctionRef<void()> user_code, Responder* asker = nullptr);
  bool deal_with_exception(Responder* asker);
  void refuse(Envelope& envelope, bool is_tell, const Error& why);
  void report_lost_tell(const Error& error);
  void request_end(Reason reason, bool at_once);
  void finalize(const Reason& reason);
  /// Its callbacks, timers and behavior, with the senders that they have.
  void drop_users_objects(const Reason& reason);
  void push_closure(Closure closure);
  void push_urgent(Closure closure);
  [[nodiscard]] std::shared_ptr<Actor> self();

  // actor_handlings.cpp.
  void release(Handling& handling, bool is_lost);
  void update_pause();
  /// Both queue `closure` ahead of all else, and the second runs it as a hook.
  void push_resumption(Closure closure);
  void hand_to_own_thread(Closure closure);
  Handling& begin_coroutine(Responder& responder);
  void unwind_cancelled(Handling& handling);
  void abandon_handlings();
  void close_threads();
  [[nodiscard]] std::shared_ptr<ActorLoop> loop();
  void do_side_work();

  // actor_sending.cpp, which has the public functions of the outbox too.
  void post_from_handler_thread(const StrongRefPtr& to, EnvelopeOffer offered);
  void take_handed_posts();
  void flush_outbox();
  void abandon_outbox(const Error& why);
  void undelivered(const StrongRefPtr& to, EnvelopePtr envelope, Error error);

  // actor_plans.cpp: timers, continuations and monitors.
  Plans& plans();
  void add_timer(std::uint64_t id, Timeout delay, bool repeat, Closure closure);
  void note_due(std::uint64_t id);
  void ring_due_timers();
  Timers::Key arm(std::uint64_t id, Deadline due);
  void ring(std::uint64_t id);
  void drop_plans();
  void run_callback(std::uint64_t id);
  /// Puts it in the mailbox, behind all that the dead actor sent there. From any thread. A monitor
  /// hears only the first that is queued for it.
  void queue_down(Down down);
  /// Queues it once the supervised ref, where more of that may be waiting, has been flushed.
  void delay_down(Down down);
  /// For one that takes no more mail: queues those that are delayed or on their way, if any.
  bool queue_last_downs();

  // actor_wind_down.cpp.
  void note_stop_hook();
  void note_sent_to(const Target& target) noexcept {
    const std::uint64_t bits = filter_bits(target.profile().id);
    if ((sent_to_ & bits) != bits) sent_to_ |= bits;
  }
  /// The exception being handled, if it `is_excused`.
  [[nodiscard]] std::optional<Error> excused_exception();
  /// False if the message in hand counts as lost.
  bool excuse(const Error& error, Responder* asker);
  [[nodiscard]] std::vector<std::uint64_t> put_off_timers() const;
  void ring_what_was_put_off();
  [[nodiscard]] bool has_promises() const noexcept { return promises_settled_ != promises_made_; }
  /// For one that has lost its refs: whether a thread may yet keep a promise that it has made.
  [[nodiscard]] bool stays_for_promises();
  [[nodiscard]] std::size_t callbacks_for_asks() const;
  [[nodiscard]] bool awaits_replies() const;
  /// For one that is restarted gracefully: whether it has batches or replies to see to first. Needs
  /// `alert_mutex_`.
  [[nodiscard]] bool stays_before_restart();
  /// For one that is drained: whether replies are to come for the asks that its messages made.
  [[nodiscard]] bool stays_for_replies();
  void list_threads();
  /// Whether one that was listed has died since, and may have handed a promise to a new one.
  [[nodiscard]] bool may_have_new_threads() const;
  /// Needs `alert_mutex_`.
  Notes& notes();
  void ask_for_notes(bool has_promised);
  void take_notes();
  void outdate_notes();
  void add_handlings(MailboxStatus& status, bool recheck);
  void cut_handlings();
  [[nodiscard]] bool has_reached_stop_hook() const;
  void add_notes(MailboxStatus& status);
  void fail_callbacks();
  void finish_callbacks();

  std::unique_ptr<Behavior> behavior_;
  std::uint32_t max_concurrency_;
  StrongRefPtr lasting_ref_;
  const Target* lasting_target_ = nullptr;  // For handler threads, which may outlast the ref.
  Context context_{*this};
  Outbox outbox_;
  OpenStreams streams_;
  std::unique_ptr<Plans> plans_;
  std::atomic<std::uint64_t> last_plan_{0};
  Activity activity_{*this};
  Envelope* envelope_ = nullptr;  // In the turn that has taken it.
  std::shared_ptr<AskDeadline> deadline_;
  channels::SendersInHand senders_in_hand_;
  bool launched_ = false;
  bool started_ = false;
  bool blocked_ = false;  // Counted in the stats.
  bool has_run_ = false;  // Since it last said that it has nothing to do but wait for room.
  std::atomic<bool> sleeps_while_blocked_{false};
  std::atomic<bool> may_have_room_{false};
  std::atomic<bool> is_local_in_hand_{false};
  std::atomic<SenderTag> sender_in_hand_{0};

  Handlings handlings_;
  Handling* resumed_ = nullptr;
  HandlingPtr filler_;  // That which has taken the last slot.
  std::unique_ptr<HandlerThreads> threads_;
  HandedPosts handed_posts_;
  std::atomic<bool> is_filled_locally_{false};
  bool is_ending_ = false;
  bool is_paused_ = false;  // Its handlings keep it from taking mail.

  // Set from any thread, followed by `poke`.
  std::atomic<bool> alert_{false};  // Something below has changed.
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> draining_{false};
  std::atomic<bool> has_side_work_{false};
  std::mutex alert_mutex_;
  std::optional<Reason> ending_;
  Reason drained_for_;
  MailQueue resumptions_;
  MailQueue urgent_;
  std::shared_ptr<ActorLoop> loop_;
  bool is_finalized_ = false;

  // What a wind-down reads and sets.
  WaitState wait_state_;
  std::atomic<std::uint64_t> sent_to_{0};
  std::atomic<std::uint64_t> stop_hook_{0};
  std::atomic<std::uint64_t> unsent_{0};  // In the outbox.
  std::atomic<std::uint32_t> callbacks_{0};
  std::atomic<bool> winding_down_{false};
  std::atomic<bool> has_put_off_{false};
  std::atomic<bool> is_supervisor_{false};
  std::atomic<bool> wait_was_cut_{false};
  std::atomic<bool> outbox_is_cut_{false};
  std::atomic<bool> is_server_{false};
  std::atomic<bool> lists_threads_{false};
  std::atomic<bool> is_in_on_stop_{false};
  std::atomic<bool> promises_are_cut_{false};
  std::atomic<bool> forwards_are_cut_{false};
  std::atomic<bool> is_replaced_{false};
  std::atomic<bool> is_retiring_{false};
  std::atomic<bool> has_given_up_{false};
  std::atomic<Freshness> freshness_{Freshness::stale};
  std::atomic<std::uint8_t> callback_cuts_{0};
  std::atomic<std::uint32_t> deaths_when_listed_{0};  // `UserThreads::deaths`.
  std::atomic<std::uint32_t> forwards_{0};
  std::atomic<std::uint32_t> put_off_for_a_time_{0};
  std::atomic<std::uint32_t> promises_made_{0};
  std::atomic<std::uint32_t> promises_settled_{0};
  std::unique_ptr<Notes> notes_;  // Guarded by `alert_mutex_`.
  InHand in_hand_ = InHand::other;
  bool has_logged_callback_ = false;
  bool was_excused_ = false;
  bool has_run_on_stop_ = false;
  channels::Dropping dropping_ = channels::Dropping::none;

  std::atomic<bool> due_{false};  // In place of the run queue, for a thread of its own.
  Notifier due_notifier_;
};

/// `invalid_argument` unless the options that every actor has are within their limits.
Result<void> check(const SpawnOptions& options);

/// What the exception being handled says.
std::string current_exception_text();

}  // namespace baton::detail
