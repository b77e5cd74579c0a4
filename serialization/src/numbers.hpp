#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "baton/detail/number.hpp"

namespace baton::detail {

/// Calls `function` with a zero of the C++ type that `type` stands for.
template <class Function>
auto with_type(Number type, const Function& function) {
  switch (type) {
    case Number::boolean:
      return function(false);
    case Number::i8:
      return function(std::int8_t{});
    case Number::i16:
      return function(std::int16_t{});
    case Number::i32:
      return function(std::int32_t{});
    case Number::i64:
      return function(std::int64_t{});
    case Number::u8:
      return function(std::uint8_t{});
    case Number::u16:
      return function(std::uint16_t{});
    case Number::u32:
      return function(std::uint32_t{});
    case Number::u64:
      return function(std::uint64_t{});
    case Number::f32:
      return function(0.0F);
    case Number::f64:
      break;
  }
  return function(0.0);
}

/// The packed `T` at `index`, as a `bool`, `int64_t`, `uint64_t` or `double`.
template <class T>
auto load_widened(std::span<const std::byte> bytes, std::size_t index) {
  if constexpr (std::same_as<T, bool>) {
    return bytes[index] != std::byte{0};
  } else {
    using Integer = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    T value;
    std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
    return static_cast<std::conditional_t<std::integral<T>, Integer, double>>(value);
  }
}

}  // namespace baton::detail
