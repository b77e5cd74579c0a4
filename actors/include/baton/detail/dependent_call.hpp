#pragma once

#include <memory>
#include <utility>

#include "baton/detail/sending.hpp"
#include "baton/detail/unique_function.hpp"
#include "baton/future.hpp"

namespace baton::detail {

class AwaitedReplies;

/// Stands for a message that is made of replies which have yet to come. It is sent, from the heap,
/// as any other, and waits in the sender's node: see `CallLine`.
class DependentCall : public Envelope {
 public:
  using Wrap = UniqueFunction<Result<EnvelopePtr>(Envelope&)>;

  /// It may be sent only to `to`.
  explicit DependentCall(const StrongRefPtr& to);
  DependentCall(const DependentCall&) = delete;
  DependentCall& operator=(const DependentCall&) = delete;
  ~DependentCall() override;

  /// Has it wait for `reply` too. Call the result, on any thread, once that is ready.
  [[nodiscard]] UniqueFunction<void()> expect(const ReplySlot& reply);
  /// The same for a reply that nothing else listens to. It may be null.
  void await(const std::shared_ptr<ReplySlot>& reply);
  [[nodiscard]] AwaitedReplies& awaited() const noexcept { return *awaited_; }

  /// Has what `make_message` gives go through `wrap`.
  void then(Wrap wrap) noexcept { wrap_ = std::move(wrap); }
  /// The same for the message alone: a failure goes to the asker as it is.
  void then(EnvelopePtr (*enclose)(EnvelopePtr)) noexcept { enclose_ = enclose; }
  /// Once every reply has come: the message, which has taken over the responder. If it fails, the
  /// responder may have been answered.
  Result<EnvelopePtr> resolve();

  [[nodiscard]] std::uint64_t type() const override { return 0; }
  /// Writes what is known so far, which only serves to find the senders in a call that is lost.
  void write(const Writer& /*writer*/) override {}

 private:
  /// On the service thread. One with a `failure` is for the asker, and describes that failure.
  virtual Result<EnvelopePtr> make_message() = 0;

  std::shared_ptr<Target> to_;
  std::shared_ptr<AwaitedReplies> awaited_;
  Wrap wrap_;
  EnvelopePtr (*enclose_)(EnvelopePtr) = nullptr;
};

/// The message is what one future comes to hold.
template <Message M>
class FutureMessage final : public DependentCall {
 public:
  static EnvelopePtr make(const StrongRefPtr& to, Future<M> future) {
    return std::make_unique<FutureMessage>(to, std::move(future));
  }

  FutureMessage(const StrongRefPtr& to, Future<M> future)
      : DependentCall(to), future_(std::move(future)) {
    await(FutureAccess::slot(future_));
  }

 private:
  Result<EnvelopePtr> make_message() override {
    return EnvelopePtr(
        std::make_unique<TypedEnvelope<M>>(BATON_TRY(future_.get(std::chrono::seconds(0)))));
  }

  Future<M> future_;
};

}  // namespace baton::detail
