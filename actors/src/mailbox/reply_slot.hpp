#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/mailbox/ask_deadline.hpp"
#include "actors/src/mailbox/target.hpp"
#include "actors/src/mailbox/waits.hpp"

namespace baton::detail {

/// Counts a reply as unfinished work of an actor. Let go of it, on any thread, once the reply is on
/// its way.
class OpenReply {
 public:
  OpenReply() = default;
  /// On the thread of `actor`, which may be null.
  OpenReply(RunningActor* actor, RunningActor::Owed kind) : kind_(kind) {
    if (actor != nullptr && actor->begin_owing(kind))
      actor_ = {actor->target().shared_from_this(), actor};
  }
  OpenReply(OpenReply&&) noexcept = default;
  OpenReply& operator=(OpenReply other) noexcept {
    actor_.swap(other.actor_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~OpenReply() {
    if (actor_) actor_->end_owing(kind_);
  }

  explicit operator bool() const noexcept { return actor_ != nullptr; }

 private:
  std::shared_ptr<RunningActor> actor_;
  RunningActor::Owed kind_{};
};

/// The state behind a `Future`. The first of the reply, a failure, the deadline and `cancel`
/// completes it.
class ReplySlot final : public ReplyPort {
 public:
  /// `source` is what the reply is awaited from: errors name it, and its node does the waiting.
  /// Only the slot of an ask may have a deadline.
  ReplySlot(std::shared_ptr<Target> source, Deadline deadline)
      : source_(std::move(source)), deadline_(deadline) {}
  ReplySlot(const ReplySlot&) = delete;
  ReplySlot& operator=(const ReplySlot&) = delete;
  ~ReplySlot() override;

  /// As the constructor, in memory that the calling thread has used for another.
  static std::shared_ptr<ReplySlot> make(const std::shared_ptr<Target>& source, Deadline deadline);
  static std::shared_ptr<ReplySlot> failed(Error error);

  /// Makes `slot` the future of an ask, whose failure is reported if nobody reads it, and gives the
  /// duty to answer that. `method` is for the report. Call it once, before the slot is shared.
  static Responder open_ask(const std::shared_ptr<ReplySlot>& slot, std::string_view method = {});
  /// The caller has stopped waiting, so it is no news if the ask times out or its actor ends.
  void give_up() noexcept { has_given_up_ = true; }
  /// The caller has learnt in another way that the ask has failed.
  void dismiss();
  /// Fails it as a wait that a wind-down has cut, unless it is ready.
  void cut();
  /// As `Future::cancel`. The caller keeps the slot alive, and holds no lock.
  bool cancel();
  /// Keeps `promise` until it is complete. Call it before the slot is shared.
  void hold(OpenReply promise) noexcept {
    promise_ = std::move(promise);
    has_followers_ = true;
  }
  [[nodiscard]] bool is_ask() const noexcept { return is_ask_; }
  /// For a reply that the calling thread's actor is to pass on.
  [[nodiscard]] OpenReply open_forward() const {
    return {is_ask_ ? this_thread.actor : nullptr, RunningActor::Owed::forward};
  }
  /// Null for one that had failed from the start.
  [[nodiscard]] const Target* source() const noexcept { return source_.get(); }

  void answer(std::uint64_t request, EnvelopeOffer reply) override;
  void fail(std::uint64_t request, Error error) override;
  [[nodiscard]] bool is_closed() override;
  [[nodiscard]] bool is_cancelled(std::uint64_t /*request*/ = 0) override { return is_cancelled_; }
  void on_cancel(std::uint64_t request, UniqueFunction<void()> call) override;

  /// Notes that the reply will be passed on to `responder`, whose asker, deadline and cancellation
  /// are then those of `slot`.
  static void stand_for(const std::shared_ptr<ReplySlot>& slot, const Responder& responder);

  [[nodiscard]] bool is_ready() const;
  /// Fails if it is not ready by then.
  Result<void> wait(Timeout timeout);
  /// The same for a caller that will `take` it, whose failure a shutdown must not call unread.
  Result<void> wait_to_take(Timeout timeout);
  /// Has `waiting` say what is awaited, unless it has come.
  void list_wait(Waiting& waiting, Blocks blocks = Blocks::thread) const;
  /// Once, and only when it is ready.
  Result<EnvelopePtr> take();

  /// Calls `call` on the thread that completes it, or at once. Whatever `call` holds, the slot
  /// itself included, is let go then. At most once.
  void on_ready(UniqueFunction<void()> call);

  /// Wakes `waker` when it becomes ready, be that by its deadline. Look once more afterwards.
  void add_waker(std::shared_ptr<Waker> waker);
  void remove_waker(const Waker& waker) { notifier_.remove(waker); }

  /// For a slot that completes with the source's `Down`. `demonitor` is called if it is dropped.
  void set_monitor(UniqueFunction<void()> demonitor) { demonitor_ = std::move(demonitor); }

 private:
  void complete_with_failure(EnvelopePtr reply, std::optional<Error> error);
  void announce(std::unique_lock<LightMutex>& lock);
  void announce_to_followers(std::unique_lock<LightMutex>& lock);
  Result<void> end_wait(Scheduler::Woke woke, Timeout timeout);
  void time_out();
  /// Needs the lock.
  void start_timer();
  [[nodiscard]] std::string awaited() const;
  [[nodiscard]] std::string describe_ask() const;
  void settle_failure(bool was_read);

  std::shared_ptr<Target> source_;
  Deadline deadline_;
  std::atomic<bool> ready_{false};
  std::atomic<bool> has_reader_{false};
  std::atomic<bool> is_cancelled_{false};
  Notifier notifier_;
  LightMutex mutex_;
  EnvelopePtr reply_;
  std::optional<Error> error_;
  UniqueFunction<void()> call_;
  std::weak_ptr<ReplyPort> onward_;
  std::weak_ptr<ReplySlot> self_;  // For the timer of an ask that has a deadline.
  std::optional<Timers::Key> timer_;
  UniqueFunction<void()> demonitor_;
  UniqueFunction<void()> on_cancel_;
  OpenReply promise_;

  std::shared_ptr<AskDeadline> open_deadline_;
  UnreadFailures::Key unread_ = 0;
  bool is_ask_ = false;
  bool has_followers_ = false;  // It has more to do on completion than to notify.
  std::atomic<bool> has_given_up_{false};
  std::array<char, 46> method_{};  // Its start, so that an ask allocates nothing for it.
};

}  // namespace baton::detail
