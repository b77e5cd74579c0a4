#pragma once

#include "actors/src/mailbox/target.hpp"
#include "actors/src/wire/wire_cancellations.hpp"
#include "actors/src/wire/wire_deadlines.hpp"

namespace baton::detail {

class Runtime;
class WireEnvelope;

/// The actors' protocol with one other node: messages, requests with their replies, deadlines and
/// cancellations, orders, and word of an actor's end. A subclass carries the frames, over a link or
/// over TLS, and knows what their numbers name.
class Session : public ReplyPort, public std::enable_shared_from_this<Session> {
 public:
  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  /// Whether a request that has come has yet to be answered.
  [[nodiscard]] bool has_open_asks() const noexcept { return open_asks_ > 0; }

  // Any thread may call these.
  void answer(std::uint64_t request, EnvelopeOffer reply) final;
  void fail(std::uint64_t request, Error error) final;
  [[nodiscard]] bool is_cancelled(std::uint64_t request) override {
    return !generation_.inherited() && cancellations_.is_cancelled(request);
  }
  void on_cancel(std::uint64_t request, UniqueFunction<void()> call) final;
  /// Tells the other node, if `ask` has gone there and awaits its reply.
  void withdraw_ask(AskId ask);

 protected:
  using Describe = UniqueFunction<void(OutFrame&)>;
  /// One that was sent, and awaits its reply.
  struct Request {
    Responder responder;
    std::uint64_t number = 0;  ///< Of the target that was asked.
    std::uint32_t receipt = 0;
    std::shared_ptr<Target> to;  ///< For a carrier that forgets its numbers.
    std::uint64_t sent_as = 0;   ///< A message's request number, until it is withdrawn.
  };

  Session(Runtime& runtime, bool is_on_this_host);

  /// Acts on a frame whose refs have been imported. It runs no user code, and does not wait.
  Result<void> dispatch(std::unique_ptr<WireEnvelope> envelope);
  /// Gives a request its reply, or the reason why that cannot be had.
  Result<void> complete(std::uint64_t request, Result<EnvelopePtr> reply);
  void send_failure(std::uint64_t request, Error error);

  /// Writes `deadline`, which may be null, into a message. Once that has been sent, give the result
  /// to `pass_on_shortenings`.
  WireDeadlines::Stated write_deadline(OutFrame& message, const AskDeadline* deadline);
  void pass_on_shortenings(AskDeadline* deadline, WireDeadlines::Stated stated);

  // These need `mutex_`.
  /// The number of the next request that is added. It is odd if a worker asks: the other node then
  /// knows which kind of thread to wake with the reply.
  [[nodiscard]] std::uint64_t next_request() const noexcept;
  void add_request(Request request);
  /// Null unless it awaits its reply.
  [[nodiscard]] Request* find_request(std::uint64_t request) noexcept;
  [[nodiscard]] std::span<const Request> requests() const noexcept { return requests_; }
  /// For the end. Some of them have no responder.
  [[nodiscard]] std::vector<Request> take_requests();

  std::shared_ptr<Runtime> runtime_;
  Generation generation_;
  LightMutex mutex_;

 private:
  /// Sends a frame without a payload, after all that was posted before. It does not wait.
  virtual void post_frame(Describe describe) = 0;
  /// On failure the asker is told why.
  virtual Result<void> send_reply(std::uint64_t request, EnvelopeOffer reply) = 0;

  /// The envelope has its type, sender and responder.
  virtual Result<void> on_message(std::unique_ptr<WireEnvelope> envelope) = 0;
  /// Calls `complete`, once the reply has its tensors.
  virtual Result<void> on_reply(std::uint64_t request, std::unique_ptr<WireEnvelope> reply) = 0;
  virtual Result<void> on_order(std::uint64_t number, Command command) = 0;
  virtual void on_down(std::uint64_t number, Reason reason) = 0;
  /// For the kinds of frame that only one carrier has.
  virtual Result<void> on_other(InFrame& frame) = 0;
  /// The other node has cancelled `ask`, which it had sent to that target.
  virtual void on_withdrawn(std::uint64_t number, AskId ask) = 0;
  /// Called under `mutex_` as `request` is cancelled. The result is dropped after that.
  virtual EnvelopePtr on_withdrawing(const Request& /*request*/) { return nullptr; }
  virtual void on_completed(Target& /*asked*/) {}

  Result<void> dispatch_other(InFrame& in);
  Request* find_withdrawn(AskId ask);
  Responder responder_for(std::uint64_t request, std::shared_ptr<AskDeadline> deadline = nullptr);

  bool is_on_this_host_;
  WireDeadlines deadlines_;
  WireCancellations cancellations_;
  std::uint64_t request_base_ = 0;  // The high half of a request's number.
  std::size_t last_withdrawn_ = 0;  // An index in `requests_`.
  std::vector<Request> requests_;
  std::vector<std::uint32_t> free_requests_;
  std::atomic<std::int64_t> open_asks_{0};
};

}  // namespace baton::detail
