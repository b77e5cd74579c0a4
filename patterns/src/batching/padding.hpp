#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "baton/batcher.hpp"
#include "patterns/src/batching/varying.hpp"

// From tensors of varying length to a `Padded`.

namespace baton::detail::batching {

/// `axis`, which counts from the end if it is negative. Empty if there is none such.
std::optional<std::size_t> axis_in(std::size_t rank, int axis);

/// `value` as a tensor with no dimensions. Fails with `invalid_argument` if `dtype` cannot hold it.
Result<Tensor> pad_element(double value, DType dtype);

/// Makes a tensor of a list that holds only numbers, as a tokenizer gives.
Result<void> pack_if_numbers(Value& value);

/// The `Padded` of one part of requests that are alike. It waits for room for up to `patience`.
Result<Value> pad(std::span<const VaryingPart* const> column, const Node& node,
                  const BatchOptions& options, Timeout patience);

}  // namespace baton::detail::batching
