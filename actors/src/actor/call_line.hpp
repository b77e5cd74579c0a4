#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/mailbox/waits.hpp"

namespace baton::detail {

/// One sender's messages to one target, from a `DependentCall` on. It holds them in the sender's
/// node, and passes each on in its turn, once the replies that it needs have come.
///
/// It has the target's bound and ends when it is empty. Nobody has a ref to it: it is a `Mailbox`
/// so that a wind-down finds it. Only the service thread takes messages out, so a chain of calls
/// takes no stack.
///
/// A sender's line to a pool and its lines to that pool's members keep their order between them.
class CallLine final : public Mailbox, public Waker {
 public:
  /// As `Target::try_send`, but behind the calling thread's or actor's line if it has or needs one.
  /// With `is_own`, an actor sends to itself, which always fits.
  static Result<bool> try_send_in_turn(Target& target, EnvelopeOffer offered, bool is_own) {
    if (target.call_lines().uses != 0) [[unlikely]] {
      return line_up(target, offered, is_own);
    }
    return is_own ? target.try_send_past_capacity(offered) : target.try_send(offered);
  }

  /// The same as `PendingSends::send_next`, for an actor's outbox.
  static std::optional<PendingSends::Sent> send_next(PendingSends& outbox, Target& target,
                                                     const std::shared_ptr<Waker>& waker);
  /// Drains `target` once its lines have passed on what they hold.
  static void drain_in_turn(Target& target);

  /// Has this node's messages to `member` keep their order with those to its `pool`.
  static void order_with_pool(Target& member, Target& pool);

  /// Use `try_send_in_turn`.
  explicit CallLine(Target& target);

  void wake() override;
  void abort(Reason reason) override;
  void cut_wait() override;
  [[nodiscard]] Traffic traffic() override;
  [[nodiscard]] MailboxStatus status(bool recheck) override;

 private:
  static Result<bool> line_up(Target& target, EnvelopeOffer offered, bool is_own);
  static std::shared_ptr<CallLine> find(Target& target);
  /// The other lines of `sender` with which its messages to `target` keep their order.
  static std::vector<std::shared_ptr<CallLine>> related(Target& target, const Party& sender);
  static Result<std::shared_ptr<CallLine>> start(Target& target);

  void attend() override {}
  void on_unreferenced() override {}

  /// Empty if it has ended meanwhile.
  std::optional<Result<bool>> add(EnvelopeOffer offered, bool is_own);
  [[nodiscard]] std::shared_ptr<CallLine> self();
  [[nodiscard]] UniqueFunction<void()> waking_call();

  // These are for the service thread.
  void advance();
  void drop_unwanted();
  /// False if the first message has to wait.
  bool pass_on_first();
  /// Null unless a related line has a message that was sent before `first`.
  [[nodiscard]] std::shared_ptr<CallLine> line_ahead_of(const Envelope& first);
  [[nodiscard]] std::optional<Error> why_hopeless(const Envelope& first);
  void wait_for(std::vector<ActorId> sources, const Envelope& first);
  void fail(EnvelopePtr envelope, bool is_tell, const Error& error);
  void count_out(bool is_tell);
  void end_if_empty();

  const Party sender_ = this_party();
  const std::shared_ptr<Target> target_;
  const std::shared_ptr<Target> pool_;  // Null unless the target is a member of one.
  const LostMessages::UnsentCount unsent_tells_;
  std::atomic<std::uint32_t> wakes_{0};
  std::atomic<bool> has_cancelled_{false};
  std::atomic<bool> is_cut_{false};

  std::mutex line_mutex_;
  StrongRefPtr keeps_target_;  // Null once it has ended.
  MailQueue queued_;
  std::uint64_t added_ = 0;
  std::uint64_t passed_ = 0;
  std::vector<ActorId> awaited_;
  std::vector<std::shared_ptr<void>> drains_;  // The last line to drop one drains the target.
  bool is_unbounded_ = false;

  // For the service thread.
  PendingSends first_;
  std::optional<Timers::Key> timer_;
  std::optional<CafActor::MonitorId> monitor_;
};

}  // namespace baton::detail
