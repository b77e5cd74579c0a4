#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "baton/detail/unique_function.hpp"
#include "baton/message.hpp"
#include "baton/result.hpp"
#include "baton/time.hpp"

// A message with its type erased, and what travels with it.

namespace baton::detail {

class AskDeadline;
class Envelope;
struct CreditCounters;
using EnvelopePtr = std::unique_ptr<Envelope>;

/// An envelope on offer. It stays with the sender unless it is taken, so a send that fails loses
/// nothing, and one that only has to encode it allocates nothing.
class EnvelopeOffer {
 public:
  EnvelopeOffer(Envelope& on_stack) noexcept : envelope_(&on_stack) {}
  EnvelopeOffer(EnvelopePtr& owned) noexcept : envelope_(owned.get()), owner_(&owned) {}

  Envelope* operator->() const noexcept { return envelope_; }
  Envelope& operator*() const noexcept { return *envelope_; }
  [[nodiscard]] EnvelopePtr take() const;

 private:
  Envelope* envelope_;
  EnvelopePtr* owner_ = nullptr;
};

class ReplyPort;

/// Names an ask within one node. Once that has been answered, it may come to name another.
struct AskId {
  const ReplyPort* port = nullptr;
  std::uint64_t request = 0;

  bool operator==(const AskId&) const = default;
};

/// Where replies go: a future, or a link to the node that has it. No call blocks.
class ReplyPort {
 public:
  virtual ~ReplyPort() = default;
  virtual void answer(std::uint64_t request, EnvelopeOffer reply) = 0;
  virtual void fail(std::uint64_t request, Error error) = 0;
  /// Whether a reply is known to reach nobody.
  [[nodiscard]] virtual bool is_closed() { return false; }
  /// Both are as `Responder`'s.
  [[nodiscard]] virtual bool is_cancelled(std::uint64_t /*request*/) { return false; }
  virtual void on_cancel(std::uint64_t /*request*/, UniqueFunction<void()> /*call*/) {}
  /// A port that only stands in front of another responder gives that one's.
  [[nodiscard]] virtual AskId ask_id(std::uint64_t request) const { return {this, request}; }
};

[[nodiscard]] Error cancelled_error();

/// The duty to answer one request, or none. Dropping it fails the asker.
class Responder {
 public:
  Responder() = default;
  explicit Responder(std::shared_ptr<ReplyPort> port, std::uint64_t request = 0,
                     std::shared_ptr<AskDeadline> deadline = nullptr) noexcept
      : port_(std::move(port)), request_(request), deadline_(std::move(deadline)) {}
  Responder(Responder&&) noexcept = default;
  Responder& operator=(Responder other) noexcept {
    port_.swap(other.port_);
    std::swap(request_, other.request_);
    deadline_.swap(other.deadline_);
    return *this;
  }
  ~Responder() {
    if (port_) abandon();
  }

  explicit operator bool() const noexcept { return port_ != nullptr; }

  [[nodiscard]] const std::shared_ptr<ReplyPort>& port() const noexcept { return port_; }
  [[nodiscard]] bool is_asker_gone() const { return port_ && port_->is_closed(); }
  [[nodiscard]] AskId id() const { return port_ ? port_->ask_id(request_) : AskId{}; }
  /// Whether the asker has withdrawn the request, which has to be answered or dropped all the same.
  [[nodiscard]] bool is_cancelled() const { return port_ && port_->is_cancelled(request_); }
  /// Whether it is that ask, and is cancelled.
  [[nodiscard]] bool is_withdrawn_by(AskId ask) const { return id() == ask && is_cancelled(); }
  /// Has `call` made once the request is cancelled, or at once, in place of any earlier one. The
  /// reply drops it. Any thread may make it, so it must not block, or run the user's code.
  void on_cancel(UniqueFunction<void()> call) const {
    if (port_) port_->on_cancel(request_, std::move(call));
  }
  /// Null for most asks.
  [[nodiscard]] const std::shared_ptr<AskDeadline>& deadline() const noexcept { return deadline_; }
  /// `kNever` if there is none.
  [[nodiscard]] Deadline deadline_time() const noexcept;

  /// These three do nothing when there is nobody to answer.
  void answer(EnvelopeOffer reply);
  void fail(Error error);
  void fail_as_cancelled();
  /// Says nothing to the asker, for a request that will be sent again.
  void forget() noexcept { port_.reset(); }

 private:
  void abandon() noexcept;

  std::shared_ptr<ReplyPort> port_;
  std::uint64_t request_ = 0;
  std::shared_ptr<AskDeadline> deadline_;
};

/// Passes the word to a sender that is waiting for a flow's credit. It does not block.
class Creditor {
 public:
  virtual ~Creditor() = default;
  virtual void post_room() = 0;
  /// Both write the receipt of a message that its sender keeps.
  virtual void mark_set_aside(std::uint32_t /*receipt*/) {}
  virtual void mark_begun(std::uint32_t /*receipt*/) {}
  /// A tell has been finished with after its link has ended.
  virtual void recount_orphaned_tells() {}
  /// A cancelled ask leaves its mailbox, which is no progress of the actor's.
  virtual void count_withdrawn(const CreditCounters& /*flow*/) {}
};

/// The share of a mailbox that a message from another node takes up.
class Credit {
 public:
  Credit() = default;
  /// `is_tell` if the sender is to report the message, should this process die before finishing
  /// with it. `receipt` is 0 unless the sender keeps the message, to send it again in that case.
  Credit(std::shared_ptr<Creditor> creditor, CreditCounters& flow, bool is_tell = false,
         std::uint32_t receipt = 0) noexcept
      : creditor_(std::move(creditor)), flow_(&flow), receipt_(receipt), is_tell_(is_tell) {}
  Credit(Credit&&) noexcept = default;
  Credit& operator=(Credit other) noexcept {
    creditor_.swap(other.creditor_);
    std::swap(flow_, other.flow_);
    std::swap(receipt_, other.receipt_);
    std::swap(is_tell_, other.is_tell_);
    std::swap(is_aside_, other.is_aside_);
    std::swap(returned_, other.returned_);
    return *this;
  }
  /// Tells the sender that the message is finished with.
  ~Credit() {
    if (creditor_) finish();
  }

  /// Lets the sender send another.
  void give_back() noexcept;
  /// The actor goes on to other things, so it has not stalled, but this message is yet to be done.
  void set_aside() noexcept;

  /// Whether the sender still has the message, and would send it to the actor's next incarnation.
  [[nodiscard]] bool is_kept() const noexcept { return receipt_ != 0 && creditor_; }
  /// From now on it would not. Call it before any of the user's code sees the message.
  void begin() noexcept {
    if (is_kept()) creditor_->mark_begun(std::exchange(receipt_, 0));
  }
  /// The message stays in the mailbox, while later ones are taken.
  void pass_over() noexcept {
    if (is_kept()) creditor_->mark_set_aside(receipt_);
  }
  /// The message is cancelled, and is about to be dropped.
  void count_withdrawn() {
    if (creditor_) creditor_->count_withdrawn(*flow_);
  }
  /// For a kept message that this incarnation will never begin: tells the sender nothing.
  void forget() noexcept { creditor_.reset(); }

 private:
  void finish() noexcept;

  std::shared_ptr<Creditor> creditor_;
  CreditCounters* flow_ = nullptr;
  std::uint32_t receipt_ = 0;
  bool is_tell_ = false;
  bool is_aside_ = false;
  bool returned_ = false;
};

/// Tells one actor's messages from most others'. Zero is for a thread that runs no actor.
using SenderTag = std::uint32_t;

/// What a mailbox queues: a message, or a closure of the actor's own.
class Mail {
 public:
  Mail() = default;
  Mail(const Mail&) = delete;
  Mail& operator=(const Mail&) = delete;
  virtual ~Mail() = default;

  /// Null for a closure.
  virtual Envelope* envelope() noexcept { return nullptr; }

  Mail* next = nullptr;
  bool counted = false;  ///< Against the capacity of the mailbox that it is in.
  SenderTag sender = 0;
  Credit credit;
};

/// The GPU work on a message's tensors, which has to finish before they cross to another process.
/// It lasts from one attempt to the next, so that later work does not hold the message up.
class GpuWait {
 public:
  virtual ~GpuWait() = default;
  [[nodiscard]] virtual bool is_pending() = 0;
  /// For a send that may not wait.
  [[nodiscard]] virtual Error not_ready_error() const = 0;
};

class Envelope : public Mail {
 public:
  Envelope* envelope() noexcept final { return this; }

  /// The `wire_id` of the message's type.
  [[nodiscard]] virtual std::uint64_t type() const = 0;
  virtual void write(const Writer& writer) = 0;

  /// The message itself, if it is still a C++ object and `tag` is its type's.
  virtual void* object(const void* /*tag*/) noexcept { return nullptr; }
  /// Shows `read` the message in its encoded form, then lets go of what it held.
  virtual Result<void> consume(FunctionRef<void(Reader)> read) {
    return transcode([&](Writer writer) { write(writer); }, [] {}, read);
  }
  /// The refs of a message that has come from another node, until it is consumed.
  [[nodiscard]] virtual std::span<const std::shared_ptr<Attachment>> references() { return {}; }
  /// Only an envelope that can be on the stack needs it.
  virtual EnvelopePtr move_to_heap() { return nullptr; }

  [[nodiscard]] bool awaits_gpu() const { return gpu_wait && gpu_wait->is_pending(); }
  /// For whoever takes the message over from its handler, and so answers for its loss.
  [[nodiscard]] Credit set_aside() noexcept {
    is_aside = true;
    credit.set_aside();
    return std::move(credit);
  }

  /// Unless it is zero, a C++ object goes under this type in the place of its own.
  std::uint64_t chosen_type = 0;
  /// Set if it is a message as it came from another node.
  ArrivedPayload* arrived = nullptr;
  Responder responder;
  std::unique_ptr<GpuWait> gpu_wait;
  /// For a reply that describes a failure, as Python's exceptions do: what to log if it is unread.
  std::unique_ptr<Error> failure;
  bool borrowed = false;  ///< The sender keeps what the message holds.
  bool is_aside = false;
  bool is_unwritable = false;  ///< Encoding it has failed, which is no fault of its destination.
  bool is_for_any_member = false;  ///< Of a pool, which may give it to another.
  bool counts_as_load = false;     ///< Of a pool's member: see actor_pool/member.hpp.
  /// How many messages past its bound the next mailbox may have and still take this one.
  std::uint32_t extra_room = 0;
  /// Joins its send and its handler in a timeline. Zero unless the sender is being recorded.
  std::uint64_t trace_flow = 0;
  /// Orders the messages that wait for futures.
  std::uint64_t number_in_line = 0;
};

inline EnvelopePtr EnvelopeOffer::take() const {
  if (owner_ != nullptr) return std::move(*owner_);
  auto moved = envelope_->move_to_heap();
  if (!moved) return moved;
  moved->sender = envelope_->sender;
  moved->trace_flow = envelope_->trace_flow;
  return moved;
}

template <class T>
inline constexpr char kTypeTag = 0;

/// An envelope for a C++ object.
template <Message M>
class TypedEnvelope final : public Envelope {
 public:
  explicit TypedEnvelope(M&& content, std::uint64_t chosen = 0) : message(std::move(content)) {
    chosen_type = chosen;
  }

  [[nodiscard]] std::uint64_t type() const override {
    return chosen_type != 0 ? chosen_type : wire_id<M>();
  }
  void write(const Writer& writer) override { Codec<M>::write(writer, message); }
  void* object(const void* tag) noexcept override {
    // Encoding is what drops the fields that are left out, wherever the receiver is.
    return tag == &kTypeTag<M> && !holds_any<LeavesOut, M>() ? &message : nullptr;
  }
  Result<void> consume(FunctionRef<void(Reader)> read) override {
    return transcode([&](Writer writer) { write(writer); },
                     [&] { [[maybe_unused]] const M dropped = std::move(message); }, read);
  }
  EnvelopePtr move_to_heap() override {
    auto moved = std::make_unique<TypedEnvelope>(std::move(message), chosen_type);
    moved->responder = std::move(responder);
    moved->gpu_wait = std::move(gpu_wait);
    moved->failure = std::move(failure);
    return moved;
  }

  M message;
};

template <Message M>
Result<M> open_local(Envelope& envelope) {
  if (void* object = envelope.object(&kTypeTag<M>)) return std::move(*static_cast<M*>(object));
  SmallVector<Result<M>, 1> message;  // GCC would clear all of a `std::optional`.
  BATON_TRY(envelope.consume([&](const Reader& reader) { message.push_back(decode<M>(reader)); }));
  return std::move(message[0]);
}

/// Takes the message out of `envelope`. `type_mismatch` if it cannot be read as an `M`.
template <Message M>
Result<M> open(Envelope& envelope) {
  if (envelope.arrived == nullptr) return open_local<M>(envelope);
  return [&payload = *envelope.arrived] {
    Result<M> message = decode<M>(payload.reader());
    payload.release();
    return message;
  }();
}

}  // namespace baton::detail
