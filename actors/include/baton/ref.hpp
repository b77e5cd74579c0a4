#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "baton/detail/dependent_call.hpp"
#include "baton/detail/protocol.hpp"
#include "baton/down.hpp"
#include "baton/interface.hpp"
#include "baton/send_error.hpp"

// Refs are the same for an actor here and in another process. They are cheap to copy, safe to use
// from any thread, and can travel in messages. An actor ends, once it has nothing left to do, when
// no process has a ref to it. A ref may outlive its node, and is then closed.

namespace baton {

template <class A>
class WeakRef;

namespace detail {

struct RefAccess;

inline constexpr Timeout kNoWait = std::chrono::seconds(0);

}  // namespace detail

/// A ref to an actor of any type: enough to watch it and to end it. None of the three ways to end
/// an actor waits for that, is held up by a full mailbox, or minds if it has ended already.
class AnyRef {
 public:
  [[nodiscard]] ActorId id() const;
  [[nodiscard]] const std::string& name() const;

  /// Ends the actor once it has handled what is in its mailbox. Later sends fail.
  void drain() const;
  /// Ends it after its current message. Asks left in its mailbox fail.
  void stop() const;
  /// As `stop`, with the cause `killed`. If the actor has a process of its own, that ends at once;
  /// if it has a thread of its own, whatever it waits for in Baton fails with `closed`.
  void kill() const;

  /// Waits until the actor has ended, and its own process is gone. Fails with `timed_out`, or with
  /// `would_block` in a handler on a shared worker: use `Context::monitor` there.
  Result<Reason> join(Timeout timeout = Timeout::never()) const;

  friend bool operator==(const AnyRef& left, const AnyRef& right) {
    return left.id() == right.id();
  }

 protected:
  explicit AnyRef(detail::StrongRefPtr strong) noexcept : strong_ref_(std::move(strong)) {}
  [[nodiscard]] const detail::StrongRefPtr& strong_ref() const noexcept { return strong_ref_; }

  template <class Reply, class M>
  Future<Reply> request(M&& message, Timeout timeout, bool wait_for_room) const;

  template <class M>
  Result<void> tell_when_ready(Future<M> message, Timeout timeout) const {
    auto call = detail::FutureMessage<M>::make(strong_ref_, std::move(message));
    return detail::send(strong_ref_, call, timeout);
  }
  template <class Reply, class M>
  Future<Reply> ask_when_ready(Future<M> message, Timeout timeout) const {
    auto call = detail::FutureMessage<M>::make(strong_ref_, std::move(message));
    return detail::FutureAccess::future<Reply>(detail::request(strong_ref_, call, timeout, true));
  }

 private:
  friend detail::RefAccess;
  detail::StrongRefPtr strong_ref_;
};

/// A ref to an `A`, which takes the messages in `A::Accepts`.
///
///     baton::ActorRef<Counter> counter = node.spawn<Counter>().unwrap();
///     counter.tell(2).unwrap();                   // Wants no reply.
///     int total = counter.ask(3).get().unwrap();  // Waits for the reply.
///     assert(total == 5);
template <class A>
class ActorRef : public AnyRef {
 public:
  /// If `A` is an `Interface`: from a ref to whatever handles its messages with its replies.
  template <detail::Implements<A> Other>
  ActorRef(ActorRef<Other> ref) noexcept : AnyRef(std::move(ref)) {}

  /// Waits up to `timeout` for room. Success means that the actor gets the message, in order, even
  /// if this process dies next. Failure hands it back: `closed` if the actor has ended,
  /// `timed_out`, `full` under `Overflow::refuse`, or `would_block` in a handler on a shared
  /// worker, where `Context::tell` serves.
  template <class M>
  SendResult<M> tell(M message, Timeout timeout = Timeout::never()) const {
    check<M>();
    return detail::send_message(strong_ref(), std::move(message), timeout);
  }

  /// As `tell`, but fails with `full` rather than wait.
  template <class M>
  SendResult<M> try_tell(M message) const {
    return tell(std::move(message), detail::kNoWait);
  }

  /// Sends as `tell` does, or in a handler as `Context::tell` does. Any failure goes to the future.
  /// `timeout` covers both the wait for room and the reply. An ask that the actor has not begun by
  /// then is not run.
  template <class M>
  auto ask(M message, Timeout timeout = Timeout::never()) const {
    check<M>();
    return request<detail::ReplyOf<A, M>>(std::move(message), timeout, true);
  }

  /// As `ask`, but the future fails with `full` if there is no room now.
  template <class M>
  auto try_ask(M message) const {
    check<M>();
    return request<detail::ReplyOf<A, M>>(std::move(message), Timeout::never(), false);
  }

  /// Sends what `message` comes to hold, without waiting for it. The call waits in this node, and
  /// so does what this thread or actor sends to the actor after it, up to the mailbox's bound. If
  /// `message` fails, so does the result, with that error. `timeout` and `cancel` cover the wait.
  template <class M>
  auto ask(Future<M> message, Timeout timeout = Timeout::never()) const {
    check<M>();
    return ask_when_ready<detail::ReplyOf<A, M>>(std::move(message), timeout);
  }

  /// The same, and wants no reply. If `message` fails, the tell is reported as lost. It fails as
  /// any `tell` does, but does not hand the future back.
  template <class M>
  Result<void> tell(Future<M> message, Timeout timeout = Timeout::never()) const {
    check<M>();
    return tell_when_ready(std::move(message), timeout);
  }

  /// For a handler that returns a `Generator<T>`: sends as `ask` does, and gives a `Stream<T>`, to
  /// which any failure goes. `timeout` covers the whole stream.
  template <class M>
  auto stream(M message, Timeout timeout = Timeout::never()) const {
    check<M>();
    return detail::start_stream<detail::ReplyOf<A, M>>(strong_ref(), std::move(message), timeout);
  }

  [[nodiscard]] WeakRef<A> downgrade() const { return WeakRef<A>(detail::downgrade(strong_ref())); }

 private:
  friend detail::RefAccess;
  using AnyRef::AnyRef;

  template <class M>
  static constexpr void check() {
    static_assert(detail::Accepts<A, M>,
                  "The actor does not accept this message: its type is not listed in Accepts.");
  }

  static detail::Protocol protocol() { return detail::protocol_needed_by<A>(); }
};

/// A ref to any actor that accepts `M` and replies with a `Reply`. With `void`, the reply may be
/// anything, and an ask only says that the message was handled. Its members are as `ActorRef`'s.
template <class M, class Reply = void>
class Recipient : public AnyRef {
 public:
  template <class A>
    requires detail::HandlesWith<A, M, Reply>
  Recipient(ActorRef<A> ref) noexcept : AnyRef(std::move(ref)) {}

  SendResult<M> tell(M message, Timeout timeout = Timeout::never()) const {
    return detail::send_message(strong_ref(), std::move(message), timeout);
  }
  SendResult<M> try_tell(M message) const { return tell(std::move(message), detail::kNoWait); }
  Future<Reply> ask(M message, Timeout timeout = Timeout::never()) const {
    return request<Reply>(std::move(message), timeout, true);
  }
  Future<Reply> try_ask(M message) const {
    return request<Reply>(std::move(message), Timeout::never(), false);
  }
  Future<Reply> ask(Future<M> message, Timeout timeout = Timeout::never()) const {
    return ask_when_ready<Reply>(std::move(message), timeout);
  }
  Result<void> tell(Future<M> message, Timeout timeout = Timeout::never()) const {
    return tell_when_ready(std::move(message), timeout);
  }
  /// For a `Reply` that is a `Stream<T>`.
  Reply stream(M message, Timeout timeout = Timeout::never()) const
    requires detail::kIsStream<Reply>
  {
    return detail::start_stream<Reply>(strong_ref(), std::move(message), timeout);
  }

 private:
  friend detail::RefAccess;
  using AnyRef::AnyRef;

  static detail::Protocol protocol() {
    return {detail::InterfaceEntry<Handles<M, Reply>>::signature()};
  }
};

namespace detail {

struct RefAccess {
  template <class Ref>
  static Ref make(StrongRefPtr strong) noexcept {
    return Ref(std::move(strong));
  }
  static const StrongRefPtr& strong_ref(const AnyRef& ref) noexcept { return ref.strong_ref_; }

  /// What an actor must accept for a `Ref` to it to be sound.
  template <class Ref>
  static Protocol protocol() {
    return Ref::protocol();
  }
};

template <class Ref>
struct RefCodec {
  static constexpr bool kUnique = false;
  static void write(const Writer& writer, const Ref& ref) {
    write_strong_ref(writer, RefAccess::strong_ref(ref));
  }
  static Result<Ref> read(const Reader& reader) {
    return RefAccess::make<Ref>(BATON_TRY(read_strong_ref(reader)));
  }
};

template <>
struct Codec<AnyRef> : RefCodec<AnyRef> {
  static std::string name() { return "AnyRef"; }
};

template <class A>
struct Codec<ActorRef<A>> : RefCodec<ActorRef<A>> {
  static std::string name() { return "ActorRef"; }
};

template <class M, class Reply>
struct Codec<Recipient<M, Reply>> : RefCodec<Recipient<M, Reply>> {
  static std::string name() { return "Recipient<" + scoped_name<M>() + ">"; }
};

template <class A>
struct Codec<WeakRef<A>> {
  static constexpr bool kUnique = false;
  static std::string name() { return "WeakRef"; }
  static void write(const Writer& writer, const WeakRef<A>& ref) {
    write_target(writer, ref.target_);
  }
  static Result<WeakRef<A>> read(const Reader& reader) {
    return WeakRef<A>(BATON_TRY(read_target(reader)));
  }
};

}  // namespace detail

/// A ref that does not keep its actor running.
template <class A>
class WeakRef {
 public:
  WeakRef() = default;

  /// Empty once the actor is known to have ended or lost its last ref. For an actor in another
  /// process, the result keeps it running only if this node had a ref to it already.
  [[nodiscard]] std::optional<ActorRef<A>> upgrade() const {
    auto strong = detail::upgrade(target_);
    if (!strong) return std::nullopt;
    return detail::RefAccess::make<ActorRef<A>>(std::move(strong));
  }

 private:
  friend ActorRef<A>;
  friend detail::Codec<WeakRef>;
  explicit WeakRef(std::shared_ptr<detail::Target> target) noexcept : target_(std::move(target)) {}

  std::shared_ptr<detail::Target> target_;
};

template <class Reply, class M>
Future<Reply> AnyRef::request(M&& message, Timeout timeout, bool wait_for_room) const {
  static_assert(!detail::kIsStream<Reply>,
                "The handler of this message returns a Generator: use stream.");
  detail::TypedEnvelope<M> typed(std::forward<M>(message));
  return detail::FutureAccess::future<Reply>(
      detail::request(strong_ref_, typed, timeout, wait_for_room));
}

}  // namespace baton
