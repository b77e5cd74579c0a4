#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "baton/message.hpp"
#include "baton/result.hpp"

// Builds an actor from encoded arguments in a process that knows only the actor's type. Each
// argument is decoded as the type of the parameter that receives it.

namespace baton::detail {

inline constexpr std::size_t kMaxArguments = 8;

template <class T>
void write_argument(const Writer& writer, const T& argument) {
  if constexpr (Message<T>) {
    Codec<T>::write(writer, argument);
  } else if constexpr (std::convertible_to<const T&, std::string_view>) {
    writer.text(argument);
  } else {
    static_assert(std::same_as<T, std::nullopt_t>,
                  "An argument for an actor in another process must be a message or a string. Name "
                  "a struct of your own in BATON_MESSAGE.");
  }
}

/// Writes the list that `construct_from` reads.
template <class... Args>
void write_arguments(const Writer& writer, const Args&... arguments) {
  static_assert(
      sizeof...(Args) <= kMaxArguments,
      "An actor in another process takes at most 8 arguments: group some into a message.");
  auto slots = writer.list(sizeof...(Args));
  if (!slots) return;
  [[maybe_unused]] std::size_t index = 0;
  (write_argument(slots[index++], arguments), ...);
}

/// Thrown by a conversion, which has no other way to fail, before any constructor has run.
struct BadArgument {
  Error error;
};

template <class A>
class Constructor {
  /// Becomes whatever a parameter needs.
  class Argument {
   public:
    Argument(const Items& items, std::size_t index) : reader_(items[index]) {}

   private:
    // The conversion is private so that the converting constructors of `std::optional`,
    // `std::variant` and `std::tuple`, which test for it, drop out and leave it unambiguous.
    friend Constructor;

    template <class U, class T = std::remove_cv_t<U>>
      requires(Message<T> && !std::same_as<T, A>)
    operator U() const {
      auto value = decode<T>(reader_);
      if (value.is_err()) throw BadArgument{std::move(value).error()};
      return std::move(*value);
    }

    Reader reader_;
  };

 public:
  // Parentheses, unlike braces, never spread arguments over the members of a member.
  // `std::make_unique` would convert outside this class.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
  template <std::size_t... Is>
  static auto call([[maybe_unused]] const Items& items, std::index_sequence<Is...> /*is*/)
      -> decltype(std::unique_ptr<A>(new A(Argument(items, Is)...))) {
    return std::unique_ptr<A>(new A(Argument(items, Is)...));
  }
#pragma GCC diagnostic pop
};

/// `A` has exactly one constructor for `N` arguments that are messages, or is an aggregate whose
/// first `N` members are.
template <class A, std::size_t N>
concept ConstructibleFromWire = N <= kMaxArguments && requires(const Items& items) {
  Constructor<A>::call(items, std::make_index_sequence<N>{});
};

/// `accepted` has bit `n` set if the actor can be built from `n` arguments.
[[gnu::cold]] Error wrong_argument_count(std::size_t count, std::uint32_t accepted);

template <class A, std::size_t N = 0>
Result<std::unique_ptr<A>> construct_from_items(const Items& items, std::uint32_t accepted = 0) {
  if constexpr (ConstructibleFromWire<A, N>) {
    if (items.size() == N) return Constructor<A>::call(items, std::make_index_sequence<N>{});
    accepted |= 1U << N;
  }
  if constexpr (N < kMaxArguments) {
    return construct_from_items<A, N + 1>(items, accepted);
  } else {
    return wrong_argument_count(items.size(), accepted);
  }
}

/// An `A` built from what `write_arguments` wrote. A wrong count or type is a `type_mismatch` that
/// names the argument. What `A`'s constructor throws passes through.
template <class A>
Result<std::unique_ptr<A>> construct_from(const Reader& reader) {
  const auto items = BATON_TRY(reader.arguments());
  try {
    return construct_from_items<A>(items);
  } catch (const BadArgument& bad) {
    return bad.error;
  }
}

}  // namespace baton::detail
