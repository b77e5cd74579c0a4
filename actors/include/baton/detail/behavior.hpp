#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "baton/context.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/detail/stream_source.hpp"

// A user's struct, behind an interface that the compiled part of the library can run.

namespace baton::detail {

template <class A>
concept IsActor = requires { typename A::Accepts; };

class Behavior {
 public:
  virtual ~Behavior() = default;

  [[nodiscard]] virtual const void* type() const noexcept = 0;

  /// `type_mismatch`, with nothing run, for a message that the actor does not accept.
  virtual Result<void> handle(Envelope& envelope, Context& context) = 0;
  /// Whether `handle` may set a message aside for later, and so calls `Credit::begin` itself.
  [[nodiscard]] virtual bool sets_messages_aside() const noexcept { return false; }

  virtual Result<void> on_start(Context& context) = 0;
  virtual void on_stop(const Reason& reason, Context& context) = 0;
  virtual void on_down(Down down, Context& context) = 0;
  virtual void on_stalled(Stalled stalled, Context& context) = 0;
  /// False if the actor has no such hook.
  virtual bool on_undelivered(Undelivered& undelivered, Context& context) = 0;

  /// Names its `on_stop`, the same in every process. Empty if it has none that a user wrote.
  [[nodiscard]] virtual std::string_view stop_hook() const noexcept { return {}; }

  /// Whether its language knows which threads run the user's code, and so may hold its promises.
  /// If not, any may that is not Baton's.
  [[nodiscard]] virtual bool lists_threads() const noexcept { return false; }
  /// Tells the node of those.
  virtual void list_threads() {}
};

/// Names the handler that is about to run, for the `baton` command. `method` is never freed.
void begin_method(Context& context, const char* method);

[[gnu::cold]] Error not_accepted(const Protocol& offered, std::uint64_t type);

/// Calls the hook `name` with `argument`, with the context, with both or with neither, whichever
/// the actor has. One that exists and takes none of those does not compile.
#define BATON_DETAIL_CALL_HOOK(name, argument)                   \
  if constexpr (requires { actor_->name(argument, context); }) { \
    actor_->name(argument, context);                             \
  } else if constexpr (requires { actor_->name(argument); }) {   \
    actor_->name(argument);                                      \
  } else if constexpr (requires { actor_->name(context); }) {    \
    actor_->name(context);                                       \
  } else if constexpr (requires { &A::name; }) {                 \
    actor_->name();                                              \
  }

template <class A>
class BehaviorOf final : public Behavior {
  static_assert(IsActor<A>, "An actor needs `using Accepts = baton::Messages<...>;`.");

 public:
  explicit BehaviorOf(std::unique_ptr<A> actor) noexcept : actor_(std::move(actor)) {}

  [[nodiscard]] const void* type() const noexcept override { return &kTypeTag<A>; }

  Result<void> handle(Envelope& envelope, Context& context) override {
    return dispatch(envelope.type(), envelope, context, typename A::Accepts{});
  }

  Result<void> on_start([[maybe_unused]] Context& context) override {
    if constexpr (requires { actor_->on_start(context); }) {
      return as_result([&] { return actor_->on_start(context); });
    } else if constexpr (requires { &A::on_start; }) {
      return as_result([&] { return actor_->on_start(); });
    } else {
      return {};
    }
  }

  void on_stop([[maybe_unused]] const Reason& reason, [[maybe_unused]] Context& context) override {
    BATON_DETAIL_CALL_HOOK(on_stop, reason)
  }
  void on_down([[maybe_unused]] Down down, [[maybe_unused]] Context& context) override {
    BATON_DETAIL_CALL_HOOK(on_down, std::move(down))
  }
  void on_stalled([[maybe_unused]] Stalled stalled, [[maybe_unused]] Context& context) override {
    BATON_DETAIL_CALL_HOOK(on_stalled, std::move(stalled))
  }
  bool on_undelivered([[maybe_unused]] Undelivered& undelivered,
                      [[maybe_unused]] Context& context) override {
    BATON_DETAIL_CALL_HOOK(on_undelivered, std::move(undelivered))
    return requires { &A::on_undelivered; };
  }

  [[nodiscard]] std::string_view stop_hook() const noexcept override {
    constexpr bool kHasOne = requires(A& actor, const Reason& reason, Context& context) {
      requires requires { &A::on_stop; } || requires { actor.on_stop(reason, context); } ||
                   requires { actor.on_stop(reason); } || requires { actor.on_stop(context); };
    };
    return kHasOne ? typeid(A).name() : "";
  }

 private:
  static Result<void> as_result(auto call) {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return {};
    } else {
      return call();
    }
  }

  template <class... Ms>
  Result<void> dispatch(std::uint64_t type, Envelope& envelope, Context& context,
                        Messages<Ms...> accepted) {
    static_assert((Message<Ms> && ...), "Name each type in Accepts in a BATON_MESSAGE.");
    Result<void> result;
    const bool found = ((type == wire_id<Ms>() &&
                         (result = run<Ms>(envelope, envelope.responder, context), true)) ||
                        ...);
    if (found) return result;
    static const std::array<AcceptedId, sizeof...(Ms)> kIds{AcceptedId(scoped_name<Ms>())...};
    if (is_stream_mail(type)) return dispatch_stream(kIds, envelope, context, accepted);
    if (const auto own = find_accepted(kIds, type))
      return dispatch(*own, envelope, context, accepted);
    return not_accepted(protocol_of_actor<A>(), type);
  }

  template <class... Ms>
  [[gnu::noinline]] Result<void> dispatch_stream(std::span<const AcceptedId> ids, Envelope& mail,
                                                 Context& context, Messages<Ms...> /*accepted*/) {
    return serve_stream(mail, context, [&](Envelope& message) -> Result<void> {
      const auto own = find_accepted(ids, message.type());
      if (!own) return not_accepted(protocol_of_actor<A>(), message.type());
      Result<void> result;
      const bool found = ((kIsStream<ReplyOf<A, Ms>> && *own == wire_id<Ms>() &&
                           (result = run<Ms>(message, mail.responder, context), true)) ||
                          ...);
      return found ? result : not_a_generator();
    });
  }

  template <class M>
  Result<void> run(Envelope& envelope, Responder& responder, Context& context) {
    begin_method(context, wire_name<M>().c_str());
    auto message = open<M>(envelope);
    if (message.is_err()) return std::move(message).error();
    using R = HandlerResult<A, M>;
    if constexpr (requires { Returns<R>::kKeepsMessage; }) {
      Returns<R>::start(*actor_, std::move(*message), responder, context);
    } else {
      Returns<R>::run(
          [&]() -> R {
            M taken = std::move(*message);
            return call_handler(*actor_, std::move(taken), context);
          },
          responder, context);
    }
    return {};
  }

  std::unique_ptr<A> actor_;
};

#undef BATON_DETAIL_CALL_HOOK

/// `type_mismatch` if the names of two of the messages match.
Result<void> check_distinct(const Protocol& protocol);

template <class A>
Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<A> actor) {
  const auto& distinct = made_once([] { return check_distinct(protocol_of_actor<A>()); });
  BATON_TRY(distinct);
  return std::unique_ptr<Behavior>(std::make_unique<BehaviorOf<A>>(std::move(actor)));
}

}  // namespace baton::detail
