#include "patterns/src/replay/rows.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "baton/detail/alias.hpp"
#include "baton/detail/tracing.hpp"
#include "baton/gpu/copy.hpp"
#include "patterns/src/replay/streaming_copy.hpp"

namespace baton::detail::replay {
namespace {

std::uint64_t row_size(const SharedTensor& column) { return column.nbytes() / column.shape()[0]; }

/// `kSize` is the size of a row where that is one load and store, and otherwise 0.
template <std::size_t kSize>
void pick_rows(const std::byte* column, std::size_t size, std::span<const std::uint64_t> rows,
               std::byte* out) {
  constexpr std::size_t kRowsAhead = 8;
  if constexpr (kSize != 0) size = kSize;
  for (std::size_t index = 0; index < rows.size(); ++index, out += size) {
    if (kSize == 0 && index + kRowsAhead < rows.size()) {
      const std::byte* const coming = column + (rows[index + kRowsAhead] * size);
      __builtin_prefetch(coming);
      __builtin_prefetch(coming + size - 1);
    }
    std::memcpy(out, column + (rows[index] * size), size);
  }
}

auto row_picker(std::size_t size) {
  switch (size) {
    case 1:
      return pick_rows<1>;
    case 4:
      return pick_rows<4>;
    case 8:
      return pick_rows<8>;
    default:
      return pick_rows<0>;
  }
}

}  // namespace

bool is_dense_on_host(const TensorBase& tensor) {
  return tensor.device() == cpu() && tensor.is_contiguous();
}

Result<Tensor> dense_on_host(const TensorBase& tensor) {
  if (is_dense_on_host(tensor)) return alias<Tensor>(tensor);
  auto copy = BATON_TRY(TensorMut::on_heap(tensor.dtype(), tensor.shape()));
  BATON_TRY(gpu::copy(tensor, copy));
  return std::move(copy).freeze();
}

std::span<const std::byte> bytes_in(const TensorBase& tensor) {
  if (tensor.numel() == 0) return {};
  return {TensorAccess::storage(tensor)->data() + (tensor.offset() * size_of(tensor.dtype())),
          tensor.nbytes()};
}

std::vector<std::int64_t> joined(Shape first, Shape second) {
  std::vector<std::int64_t> shape(first.begin(), first.end());
  shape.insert(shape.end(), second.begin(), second.end());
  return shape;
}

void write_bytes(const SharedTensor& column, std::uint64_t first_row,
                 std::span<const std::byte> rows) {
  auto* const start = static_cast<std::byte*>(column.data());
  const std::uint64_t offset = first_row * row_size(column);
  const std::uint64_t run = std::min<std::uint64_t>(rows.size(), column.nbytes() - offset);
  streaming_copy(rows.first(run), start + offset);
  streaming_copy(rows.subspan(run), start);
}

Result<void> write_tensor(const SharedTensor& column, std::uint64_t first_row,
                          const TensorBase& rows, Source source) {
  const auto all = alias<Tensor>(rows);
  const std::int64_t count = all.shape()[0];
  auto row = static_cast<std::int64_t>(first_row);
  for (std::int64_t done = 0; done < count; row = 0) {
    const std::int64_t run = std::min(count - done, column.shape()[0] - row);
    const auto from = BATON_TRY(all.slice(0, done, done + run));
    const auto to = BATON_TRY(column.slice(0, row, row + run));
    BATON_TRY(source == Source::stable ? gpu::copy(from, to)
                                       : gpu::copy(alias<SharedTensor>(from), to));
    done += run;
  }
  return {};
}

Result<void> read_rows(const SharedTensor& column, std::span<const std::uint64_t> rows,
                       TensorMut& out) {
  if (out.numel() == 0) return {};
  if (column.device() == cpu()) {  // Making two views costs many times what a small row does.
    const std::uint64_t size = row_size(column);
    const tracing::CopyTimer timer;
    row_picker(size)(static_cast<const std::byte*>(column.data()), size, rows,
                     static_cast<std::byte*>(out.data()));
    TensorAccess::storage(out)->pool()->count_copy(out.nbytes());
    return {};
  }

  auto batch = std::move(out).share();
  for (std::size_t done = 0; done < rows.size();) {
    const std::uint64_t row = rows[done];
    std::size_t run = 1;
    while (done + run < rows.size() && rows[done + run] == row + run) ++run;
    const auto from = BATON_TRY(column.slice(0, row, row + run));
    const auto to = BATON_TRY(batch.slice(0, done, done + run));
    BATON_TRY(gpu::copy(from, to));
    done += run;
  }
  out = BATON_TRY(std::move(batch).into_mut());
  return {};
}

Result<void> zero_rows(TensorMut& batch, std::span<const std::uint64_t> rows) {
  if (rows.empty() || batch.numel() == 0) return {};
  const auto all = alias<SharedTensor>(batch);
  const std::uint64_t size = row_size(all);
  if (batch.device() == cpu()) {
    auto* const start = static_cast<std::byte*>(batch.data());
    for (const std::uint64_t row : rows) std::memset(start + (row * size), 0, size);
    return {};
  }
  auto zeros = BATON_TRY(TensorMut::on_heap(all.dtype(), shape_of_rows(1, all.shape().subspan(1))));
  std::memset(zeros.data(), 0, size);
  for (const std::uint64_t row : rows) BATON_TRY(write_tensor(all, row, zeros, Source::stable));
  return {};
}

}  // namespace baton::detail::replay
