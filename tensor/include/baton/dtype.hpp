#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

#include "baton/floats.hpp"

namespace baton {

/// The type of a tensor's elements. The numbers travel between processes and never change.
enum class DType : std::uint8_t {
  boolean = 0,
  i8 = 1,
  i16 = 2,
  i32 = 3,
  i64 = 4,
  u8 = 5,
  u16 = 6,
  u32 = 7,
  u64 = 8,
  f8_e4m3 = 9,
  f8_e5m2 = 10,
  f16 = 11,
  bf16 = 12,
  f32 = 13,
  f64 = 14,
  c64 = 15,   ///< Two `float`s.
  c128 = 16,  ///< Two `double`s.
  // Baton carries and stores the rest, and does no arithmetic on them.
  f8_e4m3_fnuz = 17,
  f8_e5m2_fnuz = 18,
  f8_e8m0 = 19,
  f6_e2m3 = 20,     ///< In the low 6 bits of a byte.
  f6_e3m2 = 21,     ///< In the low 6 bits of a byte.
  f4_e2m1 = 22,     ///< In the low 4 bits of a byte.
  f4_e2m1_x2 = 23,  ///< Two neighbours along the last dimension, the first in the low 4 bits.
};

/// The bytes in one element, or 0 for a number that is no dtype.
constexpr std::size_t size_of(DType dtype) noexcept {
  switch (dtype) {
    case DType::boolean:
    case DType::i8:
    case DType::u8:
    case DType::f8_e4m3:
    case DType::f8_e5m2:
    case DType::f8_e4m3_fnuz:
    case DType::f8_e5m2_fnuz:
    case DType::f8_e8m0:
    case DType::f6_e2m3:
    case DType::f6_e3m2:
    case DType::f4_e2m1:
    case DType::f4_e2m1_x2:
      return 1;
    case DType::i16:
    case DType::u16:
    case DType::f16:
    case DType::bf16:
      return 2;
    case DType::i32:
    case DType::u32:
    case DType::f32:
      return 4;
    case DType::i64:
    case DType::u64:
    case DType::f64:
    case DType::c64:
      return 8;
    case DType::c128:
      return 16;
  }
  return 0;
}

/// The enumerator's name, or "unknown".
std::string_view to_string(DType dtype) noexcept;

std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

constexpr bool is_valid(DType dtype) noexcept { return size_of(dtype) != 0; }

inline constexpr int kDTypeCount = static_cast<int>(DType::f4_e2m1_x2) + 1;

constexpr bool has_arithmetic(DType dtype) noexcept { return dtype <= DType::c128; }

/// Recognises `std::complex<Part>` without the cost of including <complex>.
template <class T, class Part>
concept ComplexOf = requires(const T value) {
  { value.real() } -> std::same_as<Part>;
  { value.imag() } -> std::same_as<Part>;
} && sizeof(T) == 2 * sizeof(Part) && std::is_trivially_copyable_v<T>;

constexpr std::optional<DType> integer_dtype(std::size_t size, bool is_signed) noexcept {
  if (size == 1) return is_signed ? DType::i8 : DType::u8;
  if (size == 2) return is_signed ? DType::i16 : DType::u16;
  if (size == 4) return is_signed ? DType::i32 : DType::u32;
  if (size == 8) return is_signed ? DType::i64 : DType::u64;
  return std::nullopt;
}

template <class T>
constexpr std::optional<DType> find_dtype() noexcept {
  if (std::same_as<T, bool>) return DType::boolean;
  if (std::same_as<T, char>) return std::nullopt;  // Its sign depends on the machine.
  if constexpr (std::integral<T>) return integer_dtype(sizeof(T), std::is_signed_v<T>);
  if (std::same_as<T, Float8E4M3>) return DType::f8_e4m3;
  if (std::same_as<T, Float8E5M2>) return DType::f8_e5m2;
  if (std::same_as<T, Float8E4M3Fnuz>) return DType::f8_e4m3_fnuz;
  if (std::same_as<T, Float8E5M2Fnuz>) return DType::f8_e5m2_fnuz;
  if (std::same_as<T, Float8E8M0>) return DType::f8_e8m0;
  if (std::same_as<T, Float6E2M3>) return DType::f6_e2m3;
  if (std::same_as<T, Float6E3M2>) return DType::f6_e3m2;
  if (std::same_as<T, Float4E2M1>) return DType::f4_e2m1;
  if (std::same_as<T, Float4E2M1x2>) return DType::f4_e2m1_x2;
  if (std::same_as<T, Float16>) return DType::f16;
  if (std::same_as<T, BFloat16>) return DType::bf16;
  if (std::same_as<T, float>) return DType::f32;
  if (std::same_as<T, double>) return DType::f64;
  if (ComplexOf<T, float>) return DType::c64;
  if (ComplexOf<T, double>) return DType::c128;
  return std::nullopt;
}

}  // namespace detail

/// A C++ type that has a dtype: `bool`, an integer, a floating type or a `std::complex`.
template <class T>
concept Element = detail::find_dtype<std::remove_cv_t<T>>().has_value();

template <Element T>
// NOLINTNEXTLINE(readability-identifier-naming): it reads as a function, like `size_of`.
inline constexpr DType dtype_of = *detail::find_dtype<std::remove_cv_t<T>>();

}  // namespace baton
