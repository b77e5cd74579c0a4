#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "baton/value.hpp"

namespace baton::detail::replay {

/// A tensor, a number or a packed list of numbers in a record. It lasts only for the visit.
struct Leaf {
  /// The dtype in which it is kept if it is in the first record.
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Shape shape() const;
  /// For a leaf that is no tensor: appends its numbers to `out` as `wanted`, if they fit that.
  Result<void> append_numbers(DType wanted, std::vector<std::byte>& out) const;

  std::string_view path;  ///< `record.obs[0]`: the same for a struct's field and a map's key.
  Value* value;
  std::string_view label;   ///< The innermost of the labels by which Python names its types.
  std::int64_t length = 0;  ///< Of a packed list.
};

/// Fails with `type_mismatch` for what cannot be stacked, and with `invalid_argument` for a record
/// that has no leaf or is past a limit.
Result<void> for_each_leaf(Value& record, FunctionRef<Result<void>(const Leaf&)> visit);

/// A copy of `record`, with what `replace` gives for each leaf and its labels, in the same order.
/// `for_each_leaf` must have accepted the record.
Result<Value> with_leaves_replaced(const Value& record, FunctionRef<Result<Value>()> replace);

}  // namespace baton::detail::replay
