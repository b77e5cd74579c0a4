#pragma once

#include <bit>
#include <cstdint>

namespace baton {

/// An IEEE 754 half: 5 bits of exponent, 10 of fraction. It converts, and has no arithmetic.
class Float16 {
 public:
  Float16() = default;
  /// Rounds to nearest, ties to even. What is too large becomes infinity, and NaN stays NaN.
  constexpr explicit Float16(float value) noexcept : bits_(narrow(value)) {}

  constexpr explicit operator float() const noexcept {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16U;
    const std::uint32_t magnitude = bits_ & 0x7FFFU;
    if (magnitude < 0x0400U) {
      const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
      return sign == 0 ? subnormal : -subnormal;
    }
    const std::uint32_t bias = magnitude >= 0x7C00U ? 2 * kRebias : kRebias;
    return std::bit_cast<float>(sign | ((magnitude << 13U) + bias));
  }

  static constexpr Float16 from_bits(std::uint16_t bits) noexcept {
    return std::bit_cast<Float16>(bits);
  }
  [[nodiscard]] constexpr std::uint16_t bits() const noexcept { return bits_; }

 private:
  static constexpr std::uint32_t kRebias = (127U - 15U) << 23U;

  static constexpr std::uint16_t narrow(float value) noexcept {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7FFF'FFFFU;
    std::uint32_t half = 0;
    if (magnitude > 0x7F80'0000U) {
      half = 0x7E00U;
    } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) {
      half = 0x7C00U;
    } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p-14F)) {
      half = (magnitude - kRebias + 0x0FFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    } else {
      // Floats just above 0.5 are as far apart as subnormal halves, so the addition rounds.
      half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x07FFU;
    }
    return static_cast<std::uint16_t>(((wide >> 16U) & 0x8000U) | half);
  }

  std::uint16_t bits_;
};

/// The upper half of a `float`. It converts, and has no arithmetic.
class BFloat16 {
 public:
  BFloat16() = default;
  /// Rounds to nearest, ties to even. NaN stays NaN.
  constexpr explicit BFloat16(float value) noexcept : bits_(narrow(value)) {}

  constexpr explicit operator float() const noexcept {
    return std::bit_cast<float>(std::uint32_t{bits_} << 16U);
  }

  static constexpr BFloat16 from_bits(std::uint16_t bits) noexcept {
    return std::bit_cast<BFloat16>(bits);
  }
  [[nodiscard]] constexpr std::uint16_t bits() const noexcept { return bits_; }

 private:
  static constexpr std::uint16_t narrow(float value) noexcept {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7FFF'FFFFU) > 0x7F80'0000U;
    const std::uint32_t rounded =
        is_nan ? wide | 0x0040'0000U : wide + 0x7FFFU + ((wide >> 16U) & 1U);
    return static_cast<std::uint16_t>(rounded >> 16U);
  }

  std::uint16_t bits_;
};

/// The bits of an 8-bit float with 4 of exponent and no infinity (PyTorch's `float8_e4m3fn`).
enum class Float8E4M3 : std::uint8_t {};

/// The bits of an 8-bit float with 5 of exponent.
enum class Float8E5M2 : std::uint8_t {};

/// The bits of an 8-bit float with 4 of exponent, no infinity and no negative zero.
enum class Float8E4M3Fnuz : std::uint8_t {};

/// The bits of an 8-bit float with 5 of exponent, no infinity and no negative zero.
enum class Float8E5M2Fnuz : std::uint8_t {};

/// The bits of a power of two, which is all exponent: the scale of a block of narrower floats.
enum class Float8E8M0 : std::uint8_t {};

/// A 6-bit float with 2 of exponent, in the low bits of a byte.
enum class Float6E2M3 : std::uint8_t {};

/// A 6-bit float with 3 of exponent, in the low bits of a byte.
enum class Float6E3M2 : std::uint8_t {};

/// A 4-bit float with 2 of exponent, in the low bits of a byte.
enum class Float4E2M1 : std::uint8_t {};

/// Two 4-bit floats, the first in the low bits (PyTorch's `float4_e2m1fn_x2`).
enum class Float4E2M1x2 : std::uint8_t {};

}  // namespace baton
