#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>

#include "baton/detail/envelope.hpp"
#include "baton/detail/future_events.hpp"
#include "baton/time.hpp"

namespace baton {
namespace detail {

class ReplySlot;
struct FutureAccess;

/// Waits for the reply and takes it. A null `slot` is one whose reply has been taken.
Result<EnvelopePtr> await_reply(std::shared_ptr<ReplySlot>& slot, Timeout timeout);
bool is_ready(const ReplySlot* slot);
bool cancel(std::shared_ptr<ReplySlot> slot);

/// Passes the reply to `responder` when it comes.
void relay_reply(const std::shared_ptr<ReplySlot>& slot, Responder responder);

/// What stands for `T` on the wire.
template <class T>
using Carried = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
void answer(Responder& responder, T value) {
  if (!responder) return;
  TypedEnvelope<T> typed(std::move(value));
  responder.answer(typed);
}

}  // namespace detail

/// A reply that has been asked for. Dropping it discards the reply, but a failure that nobody
/// reads is logged. A handler that returns one answers its own request with whatever it comes to
/// hold, and passes its deadline and its cancellation on to it.
///
///     auto counter = node.spawn<Counter>().unwrap();
///     baton::Future<int> reply = counter.ask(2);  // The counter works while this thread goes on.
///     baton::Result<int> total = reply.get(std::chrono::seconds(30));
///     assert(total.unwrap() == 2);
template <class T>
class [[nodiscard("dropping it discards the reply: use tell if none is wanted")]] Future {
 public:
  /// Waits for the reply. It fails with:
  /// - the error that the handler returned;
  /// - `closed`, naming the actor and the cause, if the actor ends first;
  /// - `timed_out`. That does not cancel the ask, so it may be called again, unless the ask's own
  ///   timeout has passed;
  /// - `cancelled` after `cancel`;
  /// - `would_block` in a handler on a shared worker: use `Context::then` there;
  /// - `invalid_argument` once the reply has been taken.
  Result<T> get(Timeout timeout = Timeout::never()) {
    return decode(detail::await_reply(slot_, timeout));
  }

  /// Whether `get` would return at once.
  [[nodiscard]] bool is_ready() const { return detail::is_ready(slot_.get()); }

  /// Withdraws the ask, and fails the future at once with `cancelled`. An ask that has not begun is
  /// never run, and a handler that has begun can see that it may stop. False, with no effect, if
  /// the future is ready already.
  bool cancel() { return events_.cancel(slot_); }

  /// Calls `callback` once, with what `get` would give, even if the future is dropped. The future
  /// can still be cancelled, but no longer read. In a handler, use `Context::then` instead.
  ///
  /// A node's callbacks run on one thread of their own, in the order of the replies. They may use
  /// all of Baton, but one that blocks holds up the rest. An exception is logged. The calling
  /// thread runs it at once if there is no such thread: after the node's shutdown, in a forked
  /// child, for a ref or future that is used up, or with `exhausted` if the thread cannot be
  /// started.
  template <std::invocable<Result<T>> Callback>
  void on_ready(Callback callback) {
    events_.call_back(slot_,
                      [call = std::move(callback)](Result<detail::EnvelopePtr> reply) mutable {
                        // The envelope goes first, so that the callback has the only handle to each
                        // tensor.
                        Result<T> result = decode(std::exchange(reply, detail::EnvelopePtr()));
                        call(std::move(result));
                      });
  }

  /// A descriptor for `poll` or `epoll` that is readable once `is_ready`, be that by the reply, a
  /// failure or the ask's timeout. Do not read or close it: it lasts until this future is dropped.
  /// The first call opens it, and may fail with `exhausted`.
  Result<int> fd() { return events_.fd(slot_); }

  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;
  ~Future() = default;

 private:
  friend detail::FutureAccess;
  explicit Future(std::shared_ptr<detail::ReplySlot> slot) noexcept : slot_(std::move(slot)) {}

  static Result<T> decode(Result<detail::EnvelopePtr>&& reply) {
    if (reply.is_err()) return std::move(reply).error();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return detail::open<T>(**reply);
    }
  }

  std::shared_ptr<detail::ReplySlot> slot_;
  detail::FutureEvents events_;
};

/// The duty to complete one future, from any thread. Only the first call counts, and none blocks.
/// Dropping it first fails the future with `closed`.
template <class T>
class Promise {
 public:
  Promise() = default;

  void reply(detail::Carried<T> value)
    requires(!std::is_void_v<T>)
  {
    detail::answer(responder_, std::move(value));
  }
  void reply()
    requires std::is_void_v<T>
  {
    detail::answer(responder_, std::monostate{});
  }
  void fail(Error error) { responder_.fail(std::move(error)); }

  /// Whether the asker's node is known to have ended, so that the work may be skipped. Word takes a
  /// moment, and none comes through a supervisor in another process, which asks on its behalf.
  [[nodiscard]] bool is_asker_gone() const { return responder_.is_asker_gone(); }
  /// Whether the asker has cancelled its future, so that the work may be skipped.
  [[nodiscard]] bool is_cancelled() const { return responder_.is_cancelled(); }

 private:
  friend detail::FutureAccess;
  explicit Promise(detail::Responder responder) noexcept : responder_(std::move(responder)) {}

  detail::Responder responder_;
};

/// From `Context::defer`: keep the promise, and return the future.
template <class T>
struct Deferred {
  Promise<T> promise;
  Future<T> future;
};

namespace detail {

struct FutureAccess {
  template <class T>
  static Future<T> future(std::shared_ptr<ReplySlot> slot) noexcept {
    return Future<T>(std::move(slot));
  }
  template <class T>
  static Promise<T> promise(Responder responder) noexcept {
    return Promise<T>(std::move(responder));
  }
  template <class T>
  static const Responder& responder(const Promise<T>& promise) noexcept {
    return promise.responder_;
  }
  template <class T>
  static std::shared_ptr<ReplySlot>& slot(Future<T>& future) noexcept {
    return future.slot_;
  }
  template <class T>
  static const std::shared_ptr<ReplySlot>& slot(const Future<T>& future) noexcept {
    return future.slot_;
  }
};

}  // namespace detail
}  // namespace baton
