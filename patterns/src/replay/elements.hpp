#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "baton/value.hpp"

// The elements of a tensor, of a number, or of lists of those. `path` is for errors.

namespace baton::detail::replay {

/// How far a dtype is the writer's own choice. The numbers are stored in files.
enum class Typing : std::uint8_t {
  declared = 0,
  /// Integers that name no type and that `f64` holds, such as a first reward of `0`.
  plain_integers = 1,
  /// Those, after a float has come among them.
  widened = 2,
  /// There has been no element to go by.
  undecided = 3,
};

struct Elements {
  DType dtype = DType::i64;  ///< In which they are kept if they are the first.
  Typing typing = Typing::declared;
  std::vector<std::int64_t> shape;
  bool has_tensor = false;
};

/// `label` is the innermost by which Python names the type of `value`. Fails with `type_mismatch`
/// for lists that make no array.
Result<Elements> elements_of(const Value& value, std::string_view label, std::string_view path);

/// Gives `all` a dtype that holds `more` too.
void include_type(Elements& all, const Elements& more);

/// Appends them to `out` as `wanted`. Fails with `type_mismatch` for a number that does not fit,
/// and for a tensor of another dtype, unless that is `i64` and `wanted` is `f64`.
Result<void> append_elements(const Value& value, DType wanted, std::string_view path,
                             std::vector<std::byte>& out);

/// Whether `f64` holds each of these `i64`s.
bool can_widen(std::span<const std::byte> integers);
/// Turns each `i64` into an `f64`.
void widen(std::span<std::byte> integers);

}  // namespace baton::detail::replay
