#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace baton::detail {

/// The arithmetic types of a message. The numbers travel between processes and never change.
enum class Number : std::uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64 };

template <class T>
concept Arithmetic =
    std::same_as<T, std::remove_cv_t<T>> &&
    ((std::integral<T> && sizeof(T) <= 8) || std::same_as<T, float> || std::same_as<T, double>);

template <Arithmetic T>
consteval Number number_of() {
  if constexpr (std::same_as<T, bool>) {
    return Number::boolean;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? Number::f32 : Number::f64;
  } else {
    // A plain `char` is unsigned on ARM, but means the same on every host.
    const auto narrowest = std::is_signed_v<T> || std::same_as<T, char> ? Number::i8 : Number::u8;
    return static_cast<Number>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}

/// Whether `from` survives becoming a `To`. An integer must keep its value, and a float may be
/// rounded, but not to an infinity. A float is never an integer, nor any number a `bool`.
template <Arithmetic To, Arithmetic From>
constexpr bool fits(From from) noexcept {
  if constexpr (std::same_as<From, bool> || std::same_as<From, To>) {
    return true;
  } else if constexpr (std::same_as<To, bool>) {
    return false;
  } else if constexpr (std::floating_point<From>) {
    constexpr From kInfinity = std::numeric_limits<From>::infinity();
    if constexpr (std::floating_point<To>) {
      const auto rounded = static_cast<From>(static_cast<To>(from));
      return rounded == from || (rounded != kInfinity && rounded != -kInfinity);
    }
    return false;
  } else if constexpr (std::integral<To>) {
    return std::in_range<To>(from);
  } else {
    const auto bits = static_cast<std::uint64_t>(from);
    const std::uint64_t size = std::cmp_less(from, 0) ? 0 - bits : bits;
    return size == 0 || (size >> std::countr_zero(size) >> std::numeric_limits<To>::digits) == 0;
  }
}

/// The wire name: "bool", "i32".
std::string_view to_string(Number type) noexcept;

std::size_t size_of(Number type) noexcept;

/// Numbers as they lie in a message. Each is `size_of(type)` bytes.
struct PackedNumbers {
  Number type;
  std::span<const std::byte> bytes;
};

}  // namespace baton::detail
