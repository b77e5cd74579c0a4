#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

namespace baton::detail {

static_assert(std::endian::native == std::endian::little, "Packed numbers are little-endian.");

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

/// The wire name: "bool", "i32".
std::string_view to_string(Number type) noexcept;

std::size_t size_of(Number type) noexcept;

/// Numbers as they lie in a message. Each is `size_of(type)` bytes.
struct PackedNumbers {
  Number type;
  std::span<const std::byte> bytes;
};

}  // namespace baton::detail
