#include "patterns/src/replay/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "baton/gpu/copy.hpp"

namespace baton::detail::replay {
namespace {

const TensorBase& base_of(const HeldTensor& tensor) {
  return std::visit([](const auto& held) -> const TensorBase& { return held; }, tensor);
}

Shape shape_of_a_row(const TensorBase& rows) { return rows.shape().subspan(1); }

/// `leaf` as a tensor whose first dimension counts records.
Result<HeldTensor> rows_in(const Leaf& leaf, DType dtype, bool is_stacked) {
  auto tensor = BATON_TRY(leaf.as_tensor(dtype));
  if (is_stacked && base_of(tensor).rank() != 0) return tensor;
  if (is_stacked) {
    return Error(ErrorKind::type_mismatch,
                 leaf.path + " is one number, but in a batch it has a row for each record");
  }
  return std::visit(
      [](const auto& row) -> Result<HeldTensor> {
        return HeldTensor(BATON_TRY(row.expand(shape_of_rows(1, row.shape()))));
      },
      tensor);
}

Error unlike_the_first(const std::string& path, std::string_view what) {
  return {ErrorKind::type_mismatch,
          fmt::format("{} {}: every record must be like the first", path, what)};
}

std::string describe_a_row(const TensorBase& rows) {
  return describe_type(rows.dtype(), shape_of_a_row(rows));
}

}  // namespace

Result<Columns> Columns::allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options) {
  Columns made(options.capacity);
  for (const Leaf& leaf : BATON_TRY(leaves_of(first))) {
    const auto rows = BATON_TRY(rows_in(leaf, leaf.dtype(), is_stacked));
    const TensorBase& like = base_of(rows);
    auto column =
        node.try_tensor(like.dtype(), shape_of_rows(options.capacity, shape_of_a_row(like)),
                        options.device.value_or(like.device()));
    if (column.is_err()) {
      return column.error().context(fmt::format("making room for {} of {}, which is {}",
                                                options.capacity, leaf.path, describe_a_row(like)));
    }
    if (!made.index_of_.emplace(leaf.path, made.columns_.size()).second) {
      return Error(ErrorKind::invalid_argument, leaf.path + " is in the record twice");
    }
    made.columns_.push_back(std::move(*column).share());
  }
  made.form_ = BATON_TRY(first.to<Value>());
  for (const Leaf& leaf : BATON_TRY(leaves_of(made.form_))) *leaf.labelled = 0;
  return made;
}

Result<Columns::Rows> Columns::check(Value& records, bool is_stacked) const {
  Rows rows{.tensors = std::vector<HeldTensor>(columns_.size())};
  std::vector<bool> is_given(columns_.size());
  const auto leaves = BATON_TRY(leaves_of(records));
  for (const Leaf& leaf : leaves) {
    const auto found = index_of_.find(leaf.path);
    if (found == index_of_.end() || is_given[found->second]) {
      return unlike_the_first(leaf.path, "is one too many");
    }
    const std::size_t index = found->second;
    const SharedTensor& column = columns_[index];
    is_given[index] = true;
    rows.tensors[index] = BATON_TRY(rows_in(leaf, column.dtype(), is_stacked));

    const TensorBase& given = base_of(rows.tensors[index]);
    if (given.dtype() != column.dtype() || shape_of_a_row(given) != shape_of_a_row(column)) {
      return unlike_the_first(
          leaf.path, fmt::format("is {}, not {}", describe_a_row(given), describe_a_row(column)));
    }
    const auto count = static_cast<std::uint64_t>(given.shape()[0]);
    if (&leaf != &leaves.front() && count != rows.count) {
      return Error(ErrorKind::type_mismatch, fmt::format("{} has {} rows, but {} has {}", leaf.path,
                                                         count, leaves.front().path, rows.count));
    }
    rows.count = count;
  }
  for (const auto& [path, index] : index_of_) {
    if (!is_given[index]) return unlike_the_first(path, "is missing");
  }
  return rows;
}

Result<void> Columns::write(const Rows& rows, std::uint64_t first_key) const {
  // In two runs, if they pass the last row.
  for (std::uint64_t done = 0; done < rows.count;) {
    const std::uint64_t row = (first_key + done) % capacity_;
    const std::uint64_t run = std::min(rows.count - done, capacity_ - row);
    for (std::size_t index = 0; index < columns_.size(); ++index) {
      const auto to = BATON_TRY(columns_[index].slice(0, row, row + run));
      BATON_TRY(std::visit(
          [&](const auto& from) -> Result<void> {
            const auto part = BATON_TRY(from.slice(0, done, done + run));
            return gpu::copy(part, to);
          },
          rows.tensors[index]));
    }
    done += run;
  }
  return {};
}

Result<Value> Columns::read(const Node& node, std::span<const std::uint64_t> keys) const {
  auto records = BATON_TRY(form_.to<Value>());
  const auto leaves = BATON_TRY(leaves_of(records));
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    const SharedTensor& column = columns_[index];
    auto batch = BATON_TRY(node.try_tensor(
        column.dtype(), shape_of_rows(keys.size(), shape_of_a_row(column)), column.device()));
    if (batch.numel() != 0) BATON_TRY(copy_rows(column, keys, batch));
    *leaves[index].value = std::move(batch);
  }
  return records;
}

Result<void> Columns::copy_rows(const SharedTensor& column, std::span<const std::uint64_t> keys,
                                TensorMut& out) const {
  if (column.device() == cpu()) {  // Making two views costs many times what a small row does.
    const std::uint64_t size = column.nbytes() / capacity_;
    const auto* const from = static_cast<const std::byte*>(column.data());
    for (auto* to = static_cast<std::byte*>(out.data()); const std::uint64_t key : keys) {
      std::memcpy(std::exchange(to, to + size), from + (key % capacity_ * size), size);
    }
    TensorAccess::storage(out)->pool()->count_copy(out.nbytes());
    return {};
  }

  auto batch = std::move(out).share();
  for (std::size_t done = 0; done < keys.size();) {
    const std::uint64_t row = keys[done] % capacity_;
    std::size_t run = 1;
    while (done + run < keys.size() && keys[done + run] % capacity_ == row + run) ++run;
    const auto from = BATON_TRY(column.slice(0, row, row + run));
    const auto to = BATON_TRY(batch.slice(0, done, done + run));
    BATON_TRY(gpu::copy(from, to));
    done += run;
  }
  out = BATON_TRY(std::move(batch).into_mut());
  return {};
}

Result<void> Columns::reserve(const Node& node, std::uint64_t capacity, std::uint64_t first,
                              std::uint64_t end) {
  if (capacity <= capacity_) return {};
  Columns larger(capacity);
  for (const SharedTensor& column : columns_) {
    const auto shape = shape_of_rows(capacity, shape_of_a_row(column));
    larger.columns_.push_back(
        BATON_TRY(node.try_tensor(column.dtype(), shape, column.device())).share());
  }
  for (std::uint64_t key = first; key < end;) {
    const std::uint64_t row = key % capacity_;
    Rows run{.count = std::min(end - key, capacity_ - row)};
    for (const SharedTensor& column : columns_) {
      run.tensors.emplace_back(BATON_TRY(column.slice(0, row, row + run.count)));
    }
    BATON_TRY(larger.write(run, key));
    key += run.count;
  }
  capacity_ = capacity;
  columns_ = std::move(larger.columns_);
  return {};
}

std::uint64_t Columns::bytes() const {
  std::uint64_t sum = 0;
  for (const SharedTensor& column : columns_) sum += column.nbytes();
  return sum;
}

}  // namespace baton::detail::replay
