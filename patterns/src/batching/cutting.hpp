#pragma once

#include <cstdint>
#include <vector>

#include "baton/detail/batch_queue.hpp"

// From a `Padded` among a batch's outputs to each caller's own length.

namespace baton::detail::batching {

/// Null unless `value` is a `Padded`, perhaps under labels.
const Value::Record* padded_in(const Value& value);

/// The lengths of a `Padded` under no label, whose tensors are frozen. Fails with `type_mismatch`
/// unless it has a row and a length for each request, and every row is that long.
Result<std::vector<std::int64_t>> lengths_to_cut(Value& padded, std::int64_t rows,
                                                 const SplitRules& rules);

/// Cuts every tensor of one caller's row, without a copy.
void cut(Value& row, std::int64_t length, const SplitRules& rules);

}  // namespace baton::detail::batching
