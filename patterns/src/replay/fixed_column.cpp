#include "patterns/src/replay/fixed_column.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/detail/alias.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/packed_strings.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

/// A smaller tensor is copied in less time than it takes to put that off.
constexpr std::uint64_t kLeastBytesToPutOff = 4096;

Result<TensorMut> heap_tensor_of(std::span<const std::byte> bytes, DType dtype, Shape shape) {
  auto tensor = BATON_TRY(TensorMut::on_heap(dtype, shape));
  std::ranges::copy(bytes, static_cast<std::byte*>(tensor.data()));
  return tensor;
}

struct RowPlaces {
  std::vector<std::uint64_t> rows;   ///< In the column, for each key.
  std::vector<std::uint64_t> empty;  ///< In the batch, for each `kNoKey`.
};

/// A division takes longer than copying a small row. The keys that are held are within a lap of
/// each other, so one division does for all.
RowPlaces places_of(std::span<const std::uint64_t> keys, std::uint64_t capacity) {
  RowPlaces places{.rows = std::vector<std::uint64_t>(keys.size())};
  const auto first = std::ranges::find_if(keys, [](std::uint64_t key) { return key != kNoKey; });
  const std::uint64_t lap = first != keys.end() ? *first - (*first % capacity) : 0;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    const std::uint64_t key = keys[index];
    // Two of these wrap round or are too large.
    const std::uint64_t row = std::min({key - lap, key - lap + capacity, key - lap - capacity});
    if (key == kNoKey) {
      places.empty.push_back(index);
    } else {
      places.rows[index] = row < capacity ? row : key % capacity;
    }
  }
  return places;
}

}  // namespace

Result<FixedColumn> FixedColumn::allocate(const Node& node, ColumnSpec spec,
                                          std::uint64_t capacity) {
  auto rows = node.try_tensor(spec.dtype, shape_of_rows(capacity, spec.row), spec.device);
  if (rows.is_ok()) return FixedColumn(std::move(spec), std::move(*rows).share());
  return rows.error().context(fmt::format("making room for {} of {}, which is {}", capacity,
                                          spec.path, describe_type(spec.dtype, spec.row)));
}

Result<std::uint64_t> FixedColumn::check(const Leaf& leaf, bool is_stacked,
                                         Checked& checked) const {
  if (kind_of_string(*leaf.value) || is_padded(*leaf.value)) {
    return spec_.unlike(fmt::format("is text, bytes or padded rows, not {}{}",
                                    describe_type(spec_.dtype, spec_.row), kLikeTheFirst));
  }
  const Elements given = BATON_TRY(elements_of(*leaf.value, leaf.label, leaf.path));
  const Shape row = BATON_TRY(shape_of_a_row(given.shape, is_stacked, leaf.path));
  checked.change = spec_.widened_for(given);
  const ColumnSpec& now = checked.change ? *checked.change : spec_;
  if (row != now.row || (given.has_tensor && !now.takes(given.dtype))) return unlike(given, row);
  const bool is_as_kept = given.dtype == now.dtype && now.typing != Typing::plain_integers;
  if (nesting::tensor_in(*leaf.value) == nullptr || !is_as_kept) {
    BATON_TRY(checked.convert(*leaf.value, spec_));
  }
  return static_cast<std::uint64_t>(is_stacked ? given.shape[0] : 1);
}

Error FixedColumn::unlike(const Elements& given, Shape row) const {
  const Shape kept = spec_.row;
  const bool is_longer_or_shorter = !row.empty() && !kept.empty() && row[0] != kept[0] &&
                                    Shape(row.subspan(1)) == kept.subspan(1);
  return spec_.unlike(fmt::format("is {}, not {}{}{}",
                                  describe_type(given.has_tensor ? given.dtype : spec_.dtype, row),
                                  describe_type(spec_.dtype, kept), kLikeTheFirst,
                                  is_longer_or_shorter ? how_to_vary(spec_.path) : ""));
}

Result<void> FixedColumn::write(const Checked& checked, std::uint64_t first_key,
                                std::uint64_t count) {
  if (checked.change) BATON_TRY(become(*checked.change));
  const std::uint64_t size = spec_.row_bytes() * count;
  if (size == 0) return {};
  const std::uint64_t first_row = first_key % capacity();
  rows_used_ = std::clamp(first_row + count, rows_used_, capacity());
  if (checked.leaf == nullptr)
    return write_host_bytes(std::vector<std::byte>(size), first_row, count);
  if (!checked.numbers.empty()) return write_host_bytes(checked.numbers, first_row, count);

  const TensorBase& tensor = *nesting::tensor_in(*checked.leaf);
  if (!is_dense_on_host(tensor) || rows_.device() != cpu()) {
    const bool is_shared = checked.leaf->get_if<SharedTensor>() != nullptr;
    return write_tensor(rows_, first_row,
                        BATON_TRY(alias<Tensor>(tensor).expand(shape_of_rows(count, spec_.row))),
                        is_shared ? Source::may_change : Source::stable);
  }
  auto* const given = checked.leaf->get_if<TensorMut>();
  if (given == nullptr || size < kLeastBytesToPutOff ||
      !TensorAccess::storage(*given)->is_block()) {
    return write_host_bytes(bytes_in(tensor), first_row, count);
  }
  TensorAccess::storage(rows_)->pool()->count_copy(size);
  unfinished_ = {std::move(*given), first_row};
  return {};
}

Result<void> FixedColumn::write_host_bytes(std::span<const std::byte> bytes,
                                           std::uint64_t first_row, std::uint64_t count) const {
  if (rows_.device() != cpu()) {
    const auto staged =
        BATON_TRY(heap_tensor_of(bytes, spec_.dtype, shape_of_rows(count, spec_.row)));
    return write_tensor(rows_, first_row, staged, Source::stable);
  }
  TensorAccess::storage(rows_)->pool()->count_copy(bytes.size());
  write_bytes(rows_, first_row, bytes);
  return {};
}

void FixedColumn::finish_write() {
  if (unfinished_) write_bytes(rows_, unfinished_->first_row, bytes_in(unfinished_->rows));
  unfinished_.reset();
}

Result<void> FixedColumn::become(const ColumnSpec& changed) {
  if (changed.dtype == spec_.dtype) {
    spec_.typing = changed.typing;
    return {};
  }
  RawRows used = BATON_TRY(export_rows(0, rows_used_));
  widen(used.bytes);
  rows_ = TensorAccess::make<SharedTensor>(
      TensorAccess::storage(rows_), BATON_TRY(Layout::contiguous(changed.dtype, rows_.shape())));
  spec_ = changed;
  return used.bytes.empty() ? Result<void>() : write_host_bytes(used.bytes, 0, rows_used_);
}

Result<Value> FixedColumn::gather(const Node& node, std::span<const std::uint64_t> keys,
                                  Shape leading) const {
  const auto [rows, empty] = places_of(keys, capacity());
  auto batch = BATON_TRY(
      node.try_tensor(spec_.dtype, shape_of_rows(rows.size(), spec_.row), rows_.device()));
  BATON_TRY(read_rows(rows_, rows, batch));
  BATON_TRY(zero_rows(batch, empty));
  if (leading.size() == 1) return Value(std::move(batch));
  return Value(BATON_TRY(std::move(batch).reshape(joined(leading, spec_.row))));
}

Result<FixedColumn> FixedColumn::resized(const Node& node, std::uint64_t capacity,
                                         std::uint64_t first, std::uint64_t end) const {
  FixedColumn made = BATON_TRY(allocate(node, spec_, capacity));
  made.rows_used_ = capacity;
  for (std::uint64_t key = first; key < end;) {
    const std::uint64_t row = key % this->capacity();
    const std::uint64_t run = std::min(end - key, this->capacity() - row);
    const auto rows = BATON_TRY(rows_.slice(0, row, row + run));
    BATON_TRY(write_tensor(made.rows_, key % capacity, rows, Source::may_change));
    key += run;
  }
  return made;
}

Result<RawRows> FixedColumn::export_rows(std::uint64_t first_key, std::uint64_t count) const {
  RawRows raw{.dtype = spec_.dtype, .row = spec_.row};
  raw.bytes.reserve(count * spec_.row_bytes());
  for (std::uint64_t row = first_key % capacity(); count != 0; row = 0) {
    const std::uint64_t run = std::min(count, capacity() - row);
    BATON_TRY(append_elements(BATON_TRY(rows_.slice(0, row, row + run)), spec_.dtype, spec_.path,
                              raw.bytes));
    count -= run;
  }
  return raw;
}

Result<void> FixedColumn::import_rows(std::uint64_t first_key, std::uint64_t count,
                                      const RawRows& raw) {
  if (count > capacity() || size_of(raw.dtype) != size_of(spec_.dtype) ||
      raw.bytes.size() != count * spec_.row_bytes()) {
    return spec_.misfit();
  }
  if (count == 0) return {};
  if (raw.dtype == spec_.dtype && spec_.typing != Typing::plain_integers) {
    rows_used_ = capacity();
    if (raw.bytes.empty()) return {};
    return write_host_bytes(raw.bytes, first_key % capacity(), count);
  }
  Value rows = BATON_TRY(heap_tensor_of(raw.bytes, raw.dtype, shape_of_rows(count, spec_.row)));
  Checked checked{.leaf = &rows};
  if (check({.path = spec_.path, .value = &rows}, true, checked).is_err()) return spec_.misfit();
  return write(checked, first_key, count);
}

}  // namespace baton::detail::replay
