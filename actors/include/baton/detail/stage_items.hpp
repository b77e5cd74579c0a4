#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "baton/detail/stage_traits.hpp"

// How items leave one stage and enter the next.

namespace baton::detail::pipeline {

/// An item's producer and its place in that producer's stream.
using Ticket = std::uint64_t;

/// One that a relay has filtered out goes on empty, so that no gap is mistaken for a loss.
template <class T>
using Item = std::pair<Ticket, std::optional<T>>;

/// The stages that come next, as their replicas. Each stage gets every item, and the ticket says
/// which of its replicas.
struct Route {
  std::vector<std::vector<AnyRef>> stages;

  template <class T>
  void send(Ticket ticket, std::optional<T>&& value, Context& context) const {
    if constexpr (Copyable<T>) {
      for (std::size_t stage = 1; stage < stages.size(); ++stage) {
        TypedEnvelope<Item<T>> copy({ticket, value});
        post(stage, ticket, copy, context);
      }
    }
    TypedEnvelope<Item<T>> typed({ticket, std::move(value)});
    post(0, ticket, typed, context);
  }

  void post(std::size_t stage, Ticket ticket, EnvelopeOffer offered, Context& context) const;
  [[nodiscard]] bool leads_to(const AnyRef& actor) const;
};
BATON_MESSAGE_NAMED(Route, "baton.pipeline.Route", stages)

/// An item that its producer can send again.
class Kept {
 public:
  virtual ~Kept() = default;
  virtual void send(const Route& route, Ticket ticket, Context& context) const = 0;
};

/// Where a producer's items get their tickets.
class Outlet {
 public:
  struct Dispatch {
    Ticket ticket = 0;
    const Route* route = nullptr;  ///< Null if the stream has been stopped.
  };

  virtual ~Outlet() = default;
  [[nodiscard]] virtual bool keeps_items() const noexcept = 0;
  virtual Dispatch depart(std::shared_ptr<const Kept> kept) = 0;
};

/// Where a consumer's items are put in order, and repeats are weeded out.
class Inlet {
 public:
  enum class Turn : std::uint8_t { now, later, never };
  using Delivery = UniqueFunction<Result<void>()>;

  virtual ~Inlet() = default;
  /// After `later`, call `hold`.
  virtual Turn admit(Ticket ticket) = 0;
  virtual void hold(Ticket ticket, Delivery delivery) = 0;
};

[[gnu::cold]] Error wrong_item(const std::string& expected);

template <class In>
Result<Item<In>> open_alternative(Envelope& /*envelope*/, TypeList<> /*candidates*/) {
  return wrong_item(wire_name<In>());
}

template <class In, class T, class... Rest>
Result<Item<In>> open_alternative(Envelope& envelope, TypeList<T, Rest...> /*candidates*/) {
  if (!is_id_of<Item<T>>(envelope.type())) {
    return open_alternative<In>(envelope, TypeList<Rest...>{});
  }
  auto item = BATON_TRY(open<Item<T>>(envelope));
  if (!item.second) return Item<In>(item.first, std::nullopt);
  return Item<In>(item.first, In(std::in_place_type<T>, *std::move(item.second)));
}

template <class In>
inline constexpr TypeList<> kAlternatives;
template <class... Ts>
inline constexpr TypeList<Ts...> kAlternatives<std::variant<Ts...>>;

/// The type of an item from a stage in another language, which is checked as it is read.
inline constexpr std::uint64_t kUntypedItem = wire_id("baton.pipeline.Item");

/// The item in `envelope`, which is of an `In` or, if that is a variant, of any alternative.
template <class In>
Result<Item<In>> open_item(Envelope& envelope) {
  const auto type = envelope.type();
  if (is_id_of<Item<In>>(type) || type == kUntypedItem) return open<Item<In>>(envelope);
  return open_alternative<In>(envelope, kAlternatives<In>);
}

}  // namespace baton::detail::pipeline
