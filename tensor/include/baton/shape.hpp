#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

namespace baton {

/// The most dimensions that a tensor can have.
inline constexpr std::size_t kMaxRank = 64;

/// One number for each dimension, from `{2, 3}` or from a vector, array or span of `int64_t`. Like
/// `std::string_view` it owns nothing: pass it, and keep a `std::vector` instead.
class Shape : public std::span<const std::int64_t> {
 public:
  using const_iterator = iterator;

  /// The shape of a scalar.
  constexpr Shape() noexcept = default;
  constexpr Shape(std::initializer_list<std::int64_t> extents) noexcept
      : span(extents.begin(), extents.size()) {}
  template <class Range>
    requires std::convertible_to<const Range&, std::span<const std::int64_t>>
  constexpr Shape(const Range& extents) noexcept : span(extents) {}

  friend constexpr bool operator==(Shape left, Shape right) noexcept {
    if (left.size() != right.size()) return false;
    for (std::size_t dim = 0; dim < left.size(); ++dim) {
      if (left[dim] != right[dim]) return false;
    }
    return true;
  }
};

/// "[2, 3]". What is past `kMaxRank` numbers is elided.
std::string to_string(Shape shape);

std::ostream& operator<<(std::ostream& out, Shape shape);

}  // namespace baton
