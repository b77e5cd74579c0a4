#pragma once

#include <concepts>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/actor.hpp"
#include "baton/future.hpp"
#include "baton/stream.hpp"

// What an actor's type says about the messages that it takes and the replies that it gives.

namespace baton {

class Context;

namespace detail {

template <class M, class List>
inline constexpr bool kListed = false;
template <class M, class... Ms>
inline constexpr bool kListed<M, Messages<Ms...>> = (std::same_as<M, Ms> || ...);

template <class A, class M>
concept Accepts = kListed<M, typename A::Accepts>;

template <class A, class M>
decltype(auto) call_handler(A& actor, M&& message, Context& context) {
  if constexpr (requires { actor.handle(std::forward<M>(message), context); }) {
    return actor.handle(std::forward<M>(message), context);
  } else {
    static_assert(
        requires { actor.handle(std::forward<M>(message)); },
        "The actor lists this message in Accepts, but has no handle(M) or handle(M, Context&).");
    return actor.handle(std::forward<M>(message));
  }
}

/// What `handle` returns. It looks at the declaration alone, so it serves inside the actor too.
template <class A, class M>
consteval auto handler_result() {
  if constexpr (requires(A& actor, Context& context) {
                  actor.handle(std::declval<M>(), context);
                }) {
    return std::type_identity<decltype(std::declval<A&>().handle(std::declval<M>(),
                                                                 std::declval<Context&>()))>{};
  } else if constexpr (requires(A& actor) { actor.handle(std::declval<M>()); }) {
    return std::type_identity<decltype(std::declval<A&>().handle(std::declval<M>()))>{};
  } else {
    return std::type_identity<void>{};
  }
}

template <class A, class M>
using HandlerResult = std::remove_cvref_t<typename decltype(handler_result<A, M>())::type>;

/// Logs an error that a handler returned when nobody had asked for a reply.
void report_unasked(Context& context, const Error& error);

/// How what a handler returns becomes its reply. `invoke` calls the handler, and has destroyed the
/// message by the time it returns: whoever has the reply may count on that.
template <class R>
struct Returns {
  using Reply = R;

  static void run(auto invoke, Responder& responder, Context& /*context*/) {
    if constexpr (std::is_void_v<R>) {
      invoke();
      answer(responder, std::monostate{});
    } else {
      static_assert(Message<R>, "A reply must be a message: name its type in BATON_MESSAGE.");
      answer(responder, invoke());
    }
  }
};

template <class T>
struct Returns<Result<T>> {
  using Reply = Returns<T>::Reply;

  static void run(auto invoke, Responder& responder, Context& context) {
    Result<T> result = invoke();
    if (result.is_ok()) {
      Returns<T>::run([&] { return std::move(result).unwrap(); }, responder, context);
    } else if (responder) {
      responder.fail(std::move(result).error());
    } else {
      report_unasked(context, result.error());
    }
  }
};

template <class T>
struct Returns<Future<T>> {
  using Reply = T;

  static void run(auto invoke, Responder& responder, Context& /*context*/) {
    Future<T> future = invoke();
    relay_reply(FutureAccess::slot(future), std::move(responder));
  }
};

template <class A, class M>
using ReplyOf = Returns<HandlerResult<A, M>>::Reply;

/// One message and its reply, by scoped name, for checking types between programs. An empty
/// `reply` stands for any.
struct Signature {
  std::string message;
  std::string reply;
};
BATON_MESSAGE(Signature, message, reply)

using Protocol = std::vector<Signature>;

template <class A>
Protocol protocol_of_actor() {
  return []<class... Ms>(Messages<Ms...> /*accepted*/) {
    return Protocol{Signature{scoped_name<Ms>(), reply_name<ReplyOf<A, Ms>>()}...};
  }(typename A::Accepts{});
}

/// `type_mismatch`, listing what is on offer, unless `offered` has all of `wanted`.
Result<void> check_protocol(const Protocol& wanted, const Protocol& offered);

}  // namespace detail
}  // namespace baton
