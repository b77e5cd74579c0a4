#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "baton/detail/protocol.hpp"
#include "baton/detail/stream_source.hpp"

namespace baton {
namespace detail {

template <class Next>
decltype(auto) call_next(Next& next, Context& context) {
  if constexpr (std::is_invocable_v<Next&, Context&>) {
    return next(context);
  } else {
    return next();
  }
}

template <class Next, class T>
concept GivesItems = std::is_invocable_r_v<Result<std::optional<T>>, Next&> ||
                     std::is_invocable_r_v<Result<std::optional<T>>, Next&, Context&>;

template <class T, class Next>
class ItemSourceOf final : public ItemSource {
 public:
  explicit ItemSourceOf(Next function) : next_(std::move(function)) {}

  Result<bool> next(Context& context, Put put) override {
    Result<std::optional<T>> result = call_next(next_, context);
    auto item = BATON_TRY(std::move(result));
    if (!item) return false;
    TypedEnvelope<T> typed(*std::move(item));
    put(typed, !std::is_trivially_copyable_v<T>);
    return true;
  }

 private:
  Next next_;
};

}  // namespace detail

/// What a handler returns in order to answer with a `Stream<T>`. It is made from a function that
/// gives the next item as a `std::optional<T>`, or none at the end. The function may take a
/// `Context&`, and may return a `Result` of that optional, whose error ends the stream.
///
/// Each call runs as a handler does, and other messages may run between two calls. However the
/// stream ends, the actor destroys the function in its own turn, and before its `on_stop`. So that
/// destructor is the place to clean up.
template <class T>
class Generator {
  static_assert(Message<T>, "An item must be a message: name its type in BATON_MESSAGE.");

 public:
  template <detail::GivesItems<T> Next>
  Generator(Next next)
      : source_(std::make_unique<detail::ItemSourceOf<T, Next>>(std::move(next))) {}

 private:
  friend detail::Returns<Generator>;
  std::unique_ptr<detail::ItemSource> source_;
};

namespace detail {

template <class T>
struct Returns<Generator<T>> {
  using Reply = Stream<T>;

  static void run(auto invoke, Responder& responder, Context& context) {
    if (expect_stream(responder, context)) begin_stream(invoke().source_, responder, context);
  }
};

}  // namespace detail
}  // namespace baton
