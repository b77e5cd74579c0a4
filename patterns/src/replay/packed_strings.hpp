#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "baton/value.hpp"
#include "patterns/src/replay/column_spec.hpp"

// Strings travel to and from a replay packed: one tensor has their bytes end to end, and another
// their lengths, in the shape of the lists that they stand for. So they are not copied on the way,
// and the limit on a message's size does not apply to them.

namespace baton::detail::replay {

/// Each holds a list of the two tensors.
inline constexpr std::string_view kPackedTextLabel = "#packed:text";
inline constexpr std::string_view kPackedBytesLabel = "#packed:bytes";

/// Empty unless `value` is text, bytes, or packed ones.
std::optional<Kind> kind_of_string(const Value& value);

/// Empty unless `value` is text or bytes.
std::optional<std::span<const std::byte>> bytes_of_string(const Value& value);

Value pack_strings(Kind kind, Value bytes, Value lengths);

struct PackedStrings {
  /// It points into `value`, for which `kind_of_string` gives a kind. Fails with `malformed`.
  static Result<PackedStrings> in(const Value& value);

  std::vector<std::span<const std::byte>> strings;
  Shape shape;
};

/// Turns the packed strings in `records` into lists.
Result<void> unpack_strings(Value& records);

}  // namespace baton::detail::replay
