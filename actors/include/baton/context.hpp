#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "baton/detail/unique_function.hpp"
#include "baton/ref.hpp"

namespace baton {

class Node;

namespace detail {

class Actor;
struct ContextAccess;

/// Calls `function` with `args`, and with the context too if it takes one.
template <class Function, class... Args>
void call_with_context(Function& function, Context& context, Args&&... args) {
  if constexpr (std::is_invocable_v<Function&, Args..., Context&>) {
    function(std::forward<Args>(args)..., context);
  } else {
    function(std::forward<Args>(args)...);
  }
}

}  // namespace detail

/// Names a timer, for `Context::cancel`.
enum class TimerId : std::uint64_t {};

/// What `on_undelivered` gets for a `Context::tell` that failed.
class Undelivered {
 public:
  [[nodiscard]] const AnyRef& to() const noexcept { return to_; }
  [[nodiscard]] const Error& error() const noexcept { return error_; }

  /// The message, once. `type_mismatch` if it is no `M`, or has been taken.
  template <Message M>
  Result<M> take() {
    if (!envelope_ || !detail::is_id_of<M>(envelope_->type())) {
      return Error(ErrorKind::type_mismatch, "no " + detail::wire_name<M>() + " is left to take");
    }
    return detail::open<M>(*std::exchange(envelope_, nullptr));
  }

 private:
  friend detail::Actor;
  Undelivered(AnyRef to, Error error, detail::EnvelopePtr envelope)
      : to_(std::move(to)), error_(std::move(error)), envelope_(std::move(envelope)) {}

  AnyRef to_;
  Error error_;
  detail::EnvelopePtr envelope_;
};

/// An actor's view of itself. It lasts as long as the actor, and only the actor's own handlers,
/// hooks and callbacks may use it. No member blocks. A callback runs as a handler does, never
/// at the same instant as one, and may take a `Context&` as its last parameter.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() = default;

  [[nodiscard]] const Node& node() const noexcept;

  /// The time left until the ask in hand times out, which can be given to another ask. It is zero
  /// once that has passed, and `Timeout::never()` for an ask with no timeout, a tell or a callback.
  /// In a batch's model it is that of the caller who waits longest.
  [[nodiscard]] Timeout deadline() const;

  /// Whether the asker has cancelled the ask in hand, or the actor is being killed, so that a long
  /// handler may as well return. It is cheap enough for an inner loop.
  [[nodiscard]] bool is_cancelled() const;

  /// A ref to this actor: an `ActorRef<A>` if its type is given. An actor that stores its own ref
  /// runs until it is stopped. Throws `type_mismatch` if the actor is no `A`. For a supervised
  /// actor it is the ref that `Supervisor::spawn` gave, which outlasts restarts.
  template <class A = void>
  [[nodiscard]] auto self() const {
    if constexpr (std::is_void_v<A>) {
      return detail::RefAccess::make<AnyRef>(strong_ref_self(nullptr));
    } else {
      return detail::RefAccess::make<ActorRef<A>>(strong_ref_self(&detail::kTypeTag<A>));
    }
  }

  /// What does not fit waits in this actor's outbox, and the actor takes no new message until that
  /// has drained, but from actors that its sends wait for in turn. A send to itself always fits. A
  /// failure reaches `on_undelivered`, or the log.
  template <class A, class M>
  void tell(const ActorRef<A>& to, M message) {
    static_assert(detail::Accepts<A, M>,
                  "The actor does not accept this message: its type is not listed in Accepts.");
    post(to, std::move(message));
  }
  template <class M, class Reply>
  void tell(const Recipient<M, Reply>& to, std::type_identity_t<M> message) {
    post(to, std::move(message));
  }

  /// Calls `callback` with the future's `Result`, ahead of the messages in the mailbox. The actor
  /// goes on handling those meanwhile.
  template <class T, class Callback>
  void then(Future<T> future, Callback callback) {
    auto slot = detail::FutureAccess::slot(future);
    when_ready(slot, [this, ready = std::move(future), call = std::move(callback)]() mutable {
      detail::call_with_context(call, *this, ready.get());
    });
  }

  /// For a reply that is not known yet: keep the promise and return the future. To forward a
  /// request instead, return the future of an `ask`.
  template <class T>
  [[nodiscard]] Deferred<T> defer() {
    auto [responder, slot] = make_slot();
    return {detail::FutureAccess::promise<T>(std::move(responder)),
            detail::FutureAccess::future<T>(std::move(slot))};
  }

  /// Calls `callback` once, no sooner than `delay` from now. Until then, as with `then`, the actor
  /// runs even if nobody has a ref to it. With no delay, it follows what is in the mailbox now.
  template <class Callback>
  TimerId after(Timeout delay, Callback callback) {
    return start_timer(delay, false, bind(std::move(callback)));
  }

  /// Calls `callback` every `period` (a millisecond at least), skipping the ticks that the actor
  /// is too busy for. This alone does not keep the actor running.
  template <class Callback>
  TimerId every(Timeout period, Callback callback) {
    return start_timer(period, true, bind(std::move(callback)));
  }

  /// The callback is not called after this, even if it is due.
  void cancel(TimerId timer);

  /// Has `on_down` called once when `other` ends, or soon if it has, and `on_stalled` whenever it
  /// stalls. This does not keep `other` running.
  void monitor(const AnyRef& other);
  void demonitor(const AnyRef& other);

  /// Ties two fates: when either actor ends for any cause but `normal`, the other ends with
  /// `error`, after its current message.
  void link(const AnyRef& other);

  /// Ends this actor when the handlers that have begun return.
  void stop();

 private:
  friend detail::Actor;
  friend detail::ContextAccess;
  using Closure = detail::UniqueFunction<void()>;

  explicit Context(detail::Actor& actor) noexcept : actor_(actor) {}

  template <class M>
  void post(const AnyRef& to, M&& message) {
    detail::TypedEnvelope<M> typed(std::forward<M>(message));
    post_envelope(detail::RefAccess::strong_ref(to), typed);
  }

  template <class Function>
  Closure bind(Function function) {
    return [this, call = std::move(function)]() mutable { detail::call_with_context(call, *this); };
  }

  [[nodiscard]] detail::StrongRefPtr strong_ref_self(const void* type) const;
  void post_envelope(const detail::StrongRefPtr& to, detail::EnvelopeOffer offered);
  void when_ready(const std::shared_ptr<detail::ReplySlot>& slot, Closure closure);
  std::pair<detail::Responder, std::shared_ptr<detail::ReplySlot>> make_slot();
  TimerId start_timer(Timeout delay, bool repeat, Closure closure);

  detail::Actor& actor_;
};

namespace detail {

struct ContextAccess {
  static Actor& actor(Context& context) noexcept { return context.actor_; }

  /// As `Context::tell`, to anything that has a strong ref.
  static void post(Context& context, const StrongRefPtr& to, EnvelopeOffer offered) {
    context.post_envelope(to, offered);
  }

  /// As `Actor::expire`.
  static std::optional<Error> expire(Context& context, Deadline deadline);
  /// Calls `work`, for which `Context::deadline` is `deadline`.
  static void run_by(Context& context, Deadline deadline, FunctionRef<void()> work);
  /// As `Context::after`, for work that was put off: a wind-down runs it at once, where it would
  /// drop a user's timer. With no limit to `delay`, that is the only time that it runs.
  static TimerId put_off(Context& context, Timeout delay, UniqueFunction<void()> work);

  /// For an actor of the library's that works only when it is asked to. A wind-down does not wait
  /// for its promises, and names its clients in its place.
  static void mark_as_server(Context& context);
};

}  // namespace detail
}  // namespace baton
