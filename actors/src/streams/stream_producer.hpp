#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/ends.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/streams/stream_window.hpp"
#include "baton/detail/stream_source.hpp"

namespace baton::detail {

/// The actor's end of a stream. It runs the generator in *steps*, one at a time, while the consumer
/// has room. Each step is an ask that it queues in the actor's own mailbox, and whose reply it
/// takes. So a step has its turn, its deadline and its cancellation as any message does.
///
/// A step `put`s items while it `wants_more`. If the stream ends before the generator has, a last
/// step closes that.
class StreamProducer final : public ReplyPort,
                             public OpenStream,
                             public std::enable_shared_from_this<StreamProducer> {
 public:
  struct Step {
    std::shared_ptr<StreamProducer> producer;  ///< Null if there is nothing to do.
    EnvelopePtr message;                       ///< For the first step: what starts the generator.
    bool is_closing = false;
  };

  /// For mail whose type `is_stream_mail`. The responder of `mail` is then that of the step.
  static Result<Step> step_for(Envelope& mail, Actor& actor);
  /// Null unless `responder` is a step's.
  static std::shared_ptr<StreamProducer> of(const Responder& responder);

  StreamProducer(Actor& actor, Envelope& request, InboxRef inbox);

  // These are for the step that is running.

  void set_source(std::shared_ptr<StreamSource> source);
  [[nodiscard]] std::shared_ptr<StreamSource> source();
  /// The generator has finished, or been closed.
  void drop_source() { set_source(nullptr); }
  /// `bytes` is the memory that the item holds.
  void put(EnvelopeOffer item, std::uint64_t bytes);
  /// Whether the step may take another item. If not, it has to end.
  [[nodiscard]] bool wants_more();

  void answer(std::uint64_t request, EnvelopeOffer reply) override;
  void fail(std::uint64_t request, Error error) override;
  [[nodiscard]] bool is_closed() override { return is_cut_; }
  [[nodiscard]] bool is_cancelled(std::uint64_t request) override;
  void on_cancel(std::uint64_t request, UniqueFunction<void()> call) override;

  void cut(const Error& why) override;
  void close() override;
  void note_drain() override;
  void note_wind_down() override;

 private:
  // The numbers of the requests that steps are.
  static constexpr std::uint64_t kRunning = 0;
  static constexpr std::uint64_t kClosing = 1;

  void watch_consumer();
  void end_step(std::uint64_t request, std::optional<Error> error, Encoded raised = {});
  void note_failure(Error error, Encoded raised = {});
  /// For a failure of a stream that is over for its consumer.
  void report_late(const Error& error);
  /// Does whatever can be done between two steps. Any thread may call it, at any time.
  void advance();
  void advance_alone();
  /// False while the item has to wait.
  bool send_held();
  /// If not, `advance` is called when there may be.
  bool has_room_for_a_step();
  void queue_step(std::uint64_t request);
  void conclude();

  std::shared_ptr<Actor> actor_;
  std::shared_ptr<Target> inbox_;
  std::shared_ptr<AskDeadline> deadline_;
  SenderTag consumer_;
  std::shared_ptr<Waker> waker_;
  CafActor::MonitorId monitor_ = 0;
  const char* method_ = nullptr;  // What the `baton` command calls each step.

  // For the step that is running, or else for `advancing_`.
  StreamWindow window_;
  PendingSends held_;  // At most one item, which found the link busy.
  std::uint64_t step_ends_at_ = 0;
  bool is_filling_ = true;

  channels::SerialRun advancing_;
  std::atomic<std::uint64_t> items_{0};
  std::atomic<bool> is_in_step_{true};
  std::atomic<bool> is_cut_{false};
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> is_concluded_{false};

  std::mutex mutex_;
  Responder request_;
  StrongRefPtr hold_on_inbox_;
  std::shared_ptr<StreamSource> source_;
  StreamEnd end_;
  UniqueFunction<void()> cancel_step_;
  std::optional<Timers::Key> drain_timer_;
};

}  // namespace baton::detail
