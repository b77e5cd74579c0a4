#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "baton/tensor.hpp"

// Copies to and from the rows of a column, which is contiguous. A write that passes the last row
// goes on at the first.

namespace baton::detail::replay {

bool is_dense_on_host(const TensorBase& tensor);
/// Itself if it is, and else a copy on the heap.
Result<Tensor> dense_on_host(const TensorBase& tensor);
/// For a tensor that is dense on the host.
std::span<const std::byte> bytes_in(const TensorBase& tensor);

std::vector<std::int64_t> joined(Shape first, Shape second);

/// For a column on the host. It is not counted in the node's stats.
void write_bytes(const SharedTensor& column, std::uint64_t first_row,
                 std::span<const std::byte> rows);

/// For any strides and devices. The first dimension of `rows` counts them.
Result<void> write_tensor(const SharedTensor& column, std::uint64_t first_row,
                          const TensorBase& rows, Source source);

/// Fills `out`, which is contiguous and on the column's device, with those rows.
Result<void> read_rows(const SharedTensor& column, std::span<const std::uint64_t> rows,
                       TensorMut& out);

Result<void> zero_rows(TensorMut& batch, std::span<const std::uint64_t> rows);

}  // namespace baton::detail::replay
