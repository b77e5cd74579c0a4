#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "baton/detail/spawning.hpp"
#include "baton/detail/stage_items.hpp"
#include "baton/value.hpp"

// A user's role, behind an interface that the compiled part of the library can run.

namespace baton::detail {
namespace pipeline {

class Producer {
 public:
  virtual ~Producer() = default;
  /// Sends one item. False at the end of the stream.
  virtual Result<bool> produce(Outlet& outlet, Context& context) = 0;
};

class Relay {
 public:
  virtual ~Relay() = default;
  virtual Result<void> relay(Envelope& envelope, const Route& route, Context& context) = 0;
};

class Consumer {
 public:
  virtual ~Consumer() = default;
  virtual Result<void> consume(Envelope& envelope, Inlet& inlet, Context& context) = 0;
  virtual Result<Value> finish(Context& context) = 0;
};

// The actor that runs each.
Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Producer> role);
Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Relay> role);
Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Consumer> role);

template <class T>
class KeptItem final : public Kept {
 public:
  explicit KeptItem(T value) : value_(std::move(value)) {}

  void send(const Route& route, Ticket ticket, Context& context) const override {
    route.send(ticket, std::optional<T>(value_), context);
  }

 private:
  T value_;
};

template <class P>
class ProducerOf final : public Producer {
  using Out = ProducerTraits<P>::Out;

 public:
  explicit ProducerOf(std::unique_ptr<P> role) noexcept : role_(std::move(role)) {}

  Result<bool> produce(Outlet& outlet, Context& context) override {
    auto produced = call_produce(*role_, context);
    if (produced.is_err()) return std::move(produced).error();
    std::optional<Out>& value = *produced;
    if (!value) return false;
    std::shared_ptr<const Kept> kept;
    if constexpr (Copyable<Out>) {
      if (outlet.keeps_items()) kept = std::make_shared<KeptItem<Out>>(*value);
    }
    const auto [ticket, route] = outlet.depart(std::move(kept));
    if (route != nullptr) route->send(ticket, std::move(value), context);
    return true;
  }

 private:
  std::unique_ptr<P> role_;
};

template <class R>
class RelayOf final : public Relay {
  using In = RelayTraits<R>::In;
  using Out = RelayTraits<R>::Out;

 public:
  explicit RelayOf(std::unique_ptr<R> role) noexcept : role_(std::move(role)) {}

  Result<void> relay(Envelope& envelope, const Route& route, Context& context) override {
    auto item = open_item<In>(envelope);
    if (item.is_err()) return std::move(item).error();
    auto& [ticket, value] = *item;
    if (!value) {
      route.send<Out>(ticket, std::nullopt, context);
      return {};
    }
    auto relayed = call_relay(*role_, *value, context);
    if (relayed.is_err()) return std::move(relayed).error();
    value.reset();  // So that the next stage may find itself a tensor's only holder.
    route.send<Out>(ticket, std::move(*relayed), context);
    return {};
  }

 private:
  std::unique_ptr<R> role_;
};

template <class C>
class ConsumerOf final : public Consumer {
  using In = ConsumerTraits<C>::In;
  using Out = ConsumerTraits<C>::Out;

 public:
  explicit ConsumerOf(std::unique_ptr<C> role) noexcept : role_(std::move(role)) {}

  Result<void> consume(Envelope& envelope, Inlet& inlet, Context& context) override {
    auto item = open_item<In>(envelope);
    if (item.is_err()) return std::move(item).error();
    auto& [ticket, value] = *item;
    const auto turn = inlet.admit(ticket);
    if (turn == Inlet::Turn::now) return deliver(value, context);
    if (turn == Inlet::Turn::later) {
      inlet.hold(ticket, [this, &context, held = std::move(value)]() mutable {
        return deliver(held, context);
      });
    }
    return {};
  }

  Result<Value> finish(Context& context) override {
    if constexpr (std::is_void_v<Out>) {
      BATON_TRY(call_finish(*role_, context));
      return Value();
    } else {
      return Value::from(BATON_TRY(call_finish(*role_, context)));
    }
  }

 private:
  Result<void> deliver(std::optional<In>& value, Context& context) {
    return value ? call_consume(*role_, *value, context) : Result<void>();
  }

  std::unique_ptr<C> role_;
};

template <IsRole T>
auto erase_role(std::unique_ptr<T> role) {
  if constexpr (HasProduce<T>) {
    return std::unique_ptr<Producer>(std::make_unique<ProducerOf<T>>(std::move(role)));
  } else if constexpr (HasRelay<T>) {
    return std::unique_ptr<Relay>(std::make_unique<RelayOf<T>>(std::move(role)));
  } else {
    return std::unique_ptr<Consumer>(std::make_unique<ConsumerOf<T>>(std::move(role)));
  }
}

// The roles that stand in for a `Recipient`.

template <class M, class T>
struct AskingProducer {
  Recipient<M, std::optional<T>> actor;

  Result<std::optional<T>> produce() { return actor.ask(M{}).get(); }
};

template <class M, class Reply>
struct AskingRelay {
  Recipient<M, Reply> actor;

  Result<Reply> relay(M item) {
    auto reply = actor.ask(std::move(item)).get();
    // The actor's death is this relay's own, which a lossless pipeline gets over.
    if (reply.is_err() && reply.error().kind() == ErrorKind::closed) throw Error(reply.error());
    return reply;
  }
};

template <class M, class Reply>
struct AskingConsumer {
  Recipient<M, Reply> actor;

  Result<void> consume(M item) {
    BATON_TRY(actor.ask(std::move(item)).get());
    return {};
  }
};

}  // namespace pipeline

template <pipeline::IsRole T>
struct HostedAs<T> {
  /// Only its pipeline speaks to a stage.
  struct Actor {
    using Accepts = Messages<>;
  };

  static auto construct(const Reader& arguments)
      -> Result<decltype(pipeline::erase_role(std::unique_ptr<T>()))> {
    return pipeline::erase_role(BATON_TRY(construct_from<T>(arguments)));
  }
};

}  // namespace baton::detail
