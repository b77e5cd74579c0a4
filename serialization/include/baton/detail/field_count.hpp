#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "baton/detail/codec.hpp"

// Whether `BATON_MESSAGE` names every field of a struct. An aggregate's fields are counted by how
// many initializers it takes. Of any other class only the size is known.

namespace baton::detail::field_count {

/// What an initializer may become.
enum class Becomes : std::uint8_t { anything, empty_base, other_base, nothing };

template <class T, class U>
consteval bool may_become(Becomes becomes) {
  if constexpr (!std::is_base_of_v<U, T>) {
    return becomes == Becomes::anything;
  } else if constexpr (std::is_empty_v<U>) {
    return becomes == Becomes::anything || becomes == Becomes::empty_base;
  } else {
    // Refusing to become an aggregate base has each of its fields take an initializer.
    return !std::is_aggregate_v<U> &&
           (becomes == Becomes::anything || becomes == Becomes::other_base);
  }
}

template <class T, Becomes kBecomes>
struct Initializer {
  // `const&&` loses to a constructor that takes anything, where another form would tie with it.
  template <class U>
    requires(may_become<T, U>(kBecomes))
  operator U() const&& {
    std::abort();
  }
};

template <class T, std::size_t>
using Any = Initializer<T, Becomes::anything>;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/// Whether `T` takes as many initializers as there are `Is`, of which the one at `kAt` is special.
template <class T, std::size_t kAt, Becomes kBecomes, std::size_t... Is>
consteval bool takes_at(std::index_sequence<Is...> /*is*/) {
  return requires { T{Initializer<T, (Is == kAt ? kBecomes : Becomes::anything)>{}...}; };
}

/// Whether it takes one more than there are `Is`.
template <class T, std::size_t... Is>
consteval bool takes_more_than(std::index_sequence<Is...> /*is*/) {
  return requires { T{Any<T, Is>{}..., Any<T, 0>{}}; } || requires { T{Any<T, Is>{}..., {}}; };
}

#pragma GCC diagnostic pop

inline constexpr std::size_t kUncounted = SIZE_MAX;

/// The most initializers that `T` takes, if that is from `kCount` to `kLast`, or `kLast` if more.
/// Fewer than the most may fail too, since a field may have no default.
template <class T, std::size_t kCount, std::size_t kLast>
consteval std::size_t most_initializers() {
  constexpr auto kIs = std::make_index_sequence<kCount>{};
  if constexpr (takes_more_than<T>(kIs)) {
    if constexpr (kCount == kLast) {
      return kLast;
    } else {
      constexpr std::size_t kMore = most_initializers<T, kCount + 1, kLast>();
      return kMore == kUncounted ? kCount + 1 : kMore;
    }
  } else if constexpr (takes_at<T, 0, Becomes::anything>(kIs)) {
    return kCount;
  } else if constexpr (kCount == kLast) {
    return kUncounted;
  } else {
    return most_initializers<T, kCount + 1, kLast>();
  }
}

template <class T, std::size_t kAt, Becomes kBase, std::size_t kCount>
consteval bool is_base_at() {
  constexpr auto kIs = std::make_index_sequence<kCount>{};
  if constexpr (takes_at<T, kAt, kBase>(kIs)) {
    return !takes_at<T, kAt, Becomes::nothing>(kIs);
  } else {
    return false;
  }
}

/// How many of `T`'s initializers are for bases of that sort.
template <class T, Becomes kBase, std::size_t... Is>
consteval std::size_t count_bases(std::index_sequence<Is...> /*is*/) {
  return (std::size_t{is_base_at<T, Is, kBase, sizeof...(Is)>()} + ... + 0);
}

/// Each element of an array takes one.
template <class Field>
inline constexpr std::size_t kInitializers = 1;
template <class Element, std::size_t N>
inline constexpr std::size_t kInitializers<Element[N]> =  // NOLINT(modernize-avoid-c-arrays)
    N * kInitializers<Element>;

/// The initializers that `T`'s fields take, if that is at least `kNamed` and can be told.
template <class T, std::size_t kNamed, bool kInherits>
consteval std::size_t count_fields() {
  constexpr std::size_t kMostNamed = 1024;
  if constexpr (!std::is_aggregate_v<T> || kNamed > kMostNamed) {
    return kUncounted;
  } else if constexpr (constexpr auto kCount = most_initializers<T, kNamed, kNamed + 32>();
                       kCount == kUncounted || (kCount == kNamed && !kInherits)) {
    return kCount;
  } else {
    constexpr auto kIs = std::make_index_sequence<kCount>{};
    if (count_bases<T, Becomes::other_base>(kIs) != 0) return kUncounted;
    return kCount - count_bases<T, Becomes::empty_base>(kIs);
  }
}

/// The size that a field takes up: a reference is kept as a pointer.
template <class Field>
inline constexpr std::size_t kSize =
    sizeof(std::conditional_t<std::is_reference_v<Field>, void*, Field>);

enum class Named : std::uint8_t {
  all,
  too_few,      ///< By the count.
  too_small,    ///< By the size.
  perhaps_all,  ///< What is left of the size may be padding.
};

/// Whether `Fields` are all that `T` has. `kInherits` says that one of them is a base's.
template <class T, bool kInherits, class... Fields>
consteval Named are_named(TypeList<Fields...> /*fields*/) {
  constexpr std::size_t kNamed = (kInitializers<Fields> + ... + 0);
  constexpr std::size_t kCount = count_fields<T, kNamed, kInherits>();
  if (kCount != kUncounted) return kCount > kNamed ? Named::too_few : Named::all;

  constexpr std::size_t kTable = std::is_polymorphic_v<T> ? sizeof(void*) : 0;
  if (std::is_empty_v<T> || sizeof(T) == (kSize<Fields> + ... + kTable)) return Named::all;
  constexpr std::size_t kPadded =
      (((kSize<Fields> + alignof(T) - 1) / alignof(T) * alignof(T)) + ... + kTable);
  return sizeof(T) > kPadded ? Named::too_small : Named::perhaps_all;
}

}  // namespace baton::detail::field_count
