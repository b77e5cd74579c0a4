#pragma once

#include <cstddef>
#include <string_view>

#include "baton/value.hpp"

// A value as a tree: lists, maps, records and variants have parts, and all else is a leaf.

namespace baton::detail::nesting {

/// The label of a list that is a tuple in Python.
inline constexpr std::string_view kTupleLabel = "#tuple";

/// Where a walk is. It and its wholes last only for the visit.
struct Part {
  /// `error`, naming the nearest field or key.
  [[nodiscard]] Error at_fault(Error error) const;

  Value& value;
  const Part* whole = nullptr;  ///< Null for the root.
  std::size_t index = 0;        ///< Among the parts of `whole`.
  std::size_t depth = 0;
};

/// Calls `visit` on `root`, and then on the parts of whatever that leaves there, however deep.
Result<void> walk(Value& root, FunctionRef<Result<void>(const Part&)> visit);

std::size_t part_count(const Value& whole) noexcept;
Value& part_of(Value& whole, std::size_t index);

/// A container like `whole`, with what `replace` makes of each part. None if `whole` is a leaf.
Result<Value> with_parts_replaced(const Value& whole,
                                  FunctionRef<Result<Value>(const Value&)> replace);

/// Null unless `value` is a label: a variant by which Python names the type of what it holds.
Value::Alternative* label_in(Value& value) noexcept;

/// Null unless `value` holds a tensor, of any kind.
const TensorBase* tensor_in(const Value& value) noexcept;

bool is_number(const Value& value);

/// Such a record's parts mean nothing once they are stacked.
bool is_sparse(const Value& value);

/// Whether `value` has the shape of a watch's or a broadcast's receiver, which is a list.
bool is_subscription(const Value& value);

/// Has a `TensorMut` become a `Tensor`.
void freeze(Value& value) noexcept;

}  // namespace baton::detail::nesting
