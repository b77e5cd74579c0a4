#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "baton/tensor.hpp"

// Copies to and from the rows of a column, which is contiguous. A write that passes the last row
// goes on at the first.

namespace baton::detail::replay {

/// For a column on the host. It is not counted in the node's stats.
void write_bytes(const SharedTensor& column, std::uint64_t first_row,
                 std::span<const std::byte> rows);

/// For any strides and devices. The first dimension of `rows` counts them.
Result<void> write_tensor(const SharedTensor& column, std::uint64_t first_row,
                          const TensorBase& rows, Source source);

/// Fills `out`, which is contiguous and on the column's device, with those rows.
Result<void> read_rows(const SharedTensor& column, std::span<const std::uint64_t> rows,
                       TensorMut& out);

}  // namespace baton::detail::replay
