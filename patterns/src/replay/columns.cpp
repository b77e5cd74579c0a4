#include "patterns/src/replay/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/detail/alias.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

/// A smaller tensor is copied in less time than it takes to put that off.
constexpr std::uint64_t kLeastBytesToPutOff = 4096;

Shape shape_of_a_row(const TensorBase& rows) { return rows.shape().subspan(1); }

Result<Shape> shape_of_a_row(const Leaf& leaf, bool is_stacked) {
  const Shape shape = leaf.shape();
  if (!is_stacked) return shape;
  if (!shape.empty()) return Shape(shape.subspan(1));
  return Error(
      ErrorKind::type_mismatch,
      fmt::format("{} is one number, but in a batch it has a row for each record", leaf.path));
}

Error unlike_the_first(std::string_view path, std::string_view what) {
  return {ErrorKind::type_mismatch,
          fmt::format("{} {}: every record must be like the first", path, what)};
}

/// How many records `leaf` has rows for, if they fit `column`. Appends any numbers to `numbers`.
Result<std::uint64_t> check_leaf(const Leaf& leaf, bool is_stacked, const SharedTensor& column,
                                 std::vector<std::byte>& numbers) {
  const TensorBase* const tensor = nesting::tensor_in(*leaf.value);
  if (tensor == nullptr) BATON_TRY(leaf.append_numbers(column.dtype(), numbers));
  const DType dtype = tensor != nullptr ? tensor->dtype() : column.dtype();
  const Shape row = BATON_TRY(shape_of_a_row(leaf, is_stacked));
  if (dtype == column.dtype() && row == shape_of_a_row(column)) {
    return static_cast<std::uint64_t>(is_stacked ? leaf.shape()[0] : 1);
  }
  return unlike_the_first(leaf.path,
                          fmt::format("is {}, not {}", describe_type(dtype, row),
                                      describe_type(column.dtype(), shape_of_a_row(column))));
}

/// For a contiguous tensor on the host that has elements.
std::span<const std::byte> bytes_in(const TensorBase& tensor) {
  return {TensorAccess::storage(tensor)->data() + (tensor.offset() * size_of(tensor.dtype())),
          tensor.nbytes()};
}

}  // namespace

Result<Columns> Columns::allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options) {
  // A record that is refused takes no memory.
  BATON_TRY(for_each_leaf(first, [](const Leaf& /*leaf*/) { return Result<void>(); }));
  Columns made(options.capacity);
  BATON_TRY(for_each_leaf(first, [&](const Leaf& leaf) -> Result<void> {
    const Shape row = BATON_TRY(shape_of_a_row(leaf, is_stacked));
    const TensorBase* const tensor = nesting::tensor_in(*leaf.value);
    auto column =
        node.try_tensor(leaf.dtype(), shape_of_rows(options.capacity, row),
                        options.device.value_or(tensor != nullptr ? tensor->device() : cpu()));
    if (column.is_err()) {
      return column.error().context(fmt::format("making room for {} of {}, which is {}",
                                                options.capacity, leaf.path,
                                                describe_type(leaf.dtype(), row)));
    }
    if (!made.index_of_.emplace(leaf.path, made.columns_.size()).second) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("{} is in the record twice", leaf.path));
    }
    made.paths_.emplace_back(leaf.path);
    made.columns_.push_back(std::move(*column).share());
    return {};
  }));
  made.form_ = BATON_TRY(with_leaves_replaced(first, []() -> Result<Value> { return Value(0); }));
  return made;
}

std::size_t Columns::find_column(const Leaf& leaf, std::size_t expected) const {
  if (expected < paths_.size() && paths_[expected] == leaf.path) return expected;
  const auto found = index_of_.find(leaf.path);
  return found != index_of_.end() ? found->second : paths_.size();
}

Result<Columns::Rows> Columns::check(Value& records, bool is_stacked) const {
  Rows rows{.sources = std::vector<Rows::Source>(columns_.size())};
  rows.numbers.reserve(columns_.size() * sizeof(double));
  std::size_t expected = 0;
  const std::string* first_path = nullptr;
  BATON_TRY(for_each_leaf(records, [&](const Leaf& leaf) -> Result<void> {
    const std::size_t index = find_column(leaf, expected);
    if (index == columns_.size() || rows.sources[index].leaf != nullptr) {
      return unlike_the_first(leaf.path, "is one too many");
    }
    expected = index + 1;
    rows.sources[index] = {leaf.value, rows.numbers.size()};
    const auto count = BATON_TRY(check_leaf(leaf, is_stacked, columns_[index], rows.numbers));
    if (first_path == nullptr) {
      first_path = &paths_[index];
      rows.count = count;
    }
    if (count == rows.count) return {};
    return Error(ErrorKind::type_mismatch, fmt::format("{} has {} rows, but {} has {}", leaf.path,
                                                       count, *first_path, rows.count));
  }));
  const auto missing = std::ranges::find(rows.sources, nullptr, &Rows::Source::leaf);
  if (missing == rows.sources.end()) return rows;
  return unlike_the_first(paths_[missing - rows.sources.begin()], "is missing");
}

Result<void> Columns::write(const Rows& rows, std::uint64_t first_key) {
  finish_writes();
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    BATON_TRY(write_column(index, rows, first_key % capacity_));
  }
  return {};
}

Result<void> Columns::write_column(std::size_t index, const Rows& rows, std::uint64_t first_row) {
  const SharedTensor& column = columns_[index];
  const std::uint64_t size = column.nbytes() / capacity_ * rows.count;
  if (size == 0) return {};
  const auto [leaf, numbers_at] = rows.sources[index];
  const TensorBase* const tensor = nesting::tensor_in(*leaf);
  const auto elements = [&, at = numbers_at] {
    return tensor != nullptr ? bytes_in(*tensor) : std::span(rows.numbers).subspan(at, size);
  };

  const bool is_dense = tensor == nullptr || (tensor->device() == cpu() && tensor->is_contiguous());
  if (is_dense && column.device() == cpu()) {
    TensorAccess::storage(column)->pool()->count_copy(size);
    auto* const given = leaf->get_if<TensorMut>();
    if (given != nullptr && size >= kLeastBytesToPutOff &&
        TensorAccess::storage(*given)->is_block()) {
      unfinished_.push_back({std::move(*given), index, first_row});
    } else {
      write_bytes(column, first_row, elements());
    }
    return {};
  }

  const auto shape = shape_of_rows(rows.count, shape_of_a_row(column));
  if (tensor == nullptr) {
    auto numbers = BATON_TRY(TensorMut::on_heap(column.dtype(), shape));
    std::ranges::copy(elements(), static_cast<std::byte*>(numbers.data()));
    return write_tensor(column, first_row, numbers, Source::stable);
  }
  const bool is_shared = leaf->get_if<SharedTensor>() != nullptr;
  return write_tensor(column, first_row, BATON_TRY(alias<Tensor>(*tensor).expand(shape)),
                      is_shared ? Source::may_change : Source::stable);
}

void Columns::finish_writes() {
  for (const auto& [rows, column, first_row] : unfinished_) {
    write_bytes(columns_[column], first_row, bytes_in(rows));
  }
  unfinished_.clear();
}

Result<Value> Columns::read(const Node& node, std::span<const std::uint64_t> keys) {
  finish_writes();
  std::vector<std::uint64_t> rows(keys.begin(), keys.end());
  for (std::uint64_t& row : rows) row %= capacity_;
  auto next = columns_.begin();
  return with_leaves_replaced(form_, [&]() -> Result<Value> {
    const SharedTensor& column = *next++;
    auto batch = BATON_TRY(node.try_tensor(
        column.dtype(), shape_of_rows(rows.size(), shape_of_a_row(column)), column.device()));
    BATON_TRY(read_rows(column, rows, batch));
    return Value(std::move(batch));
  });
}

Result<void> Columns::reserve(const Node& node, std::uint64_t capacity, std::uint64_t first,
                              std::uint64_t end) {
  if (capacity <= capacity_) return {};
  finish_writes();
  std::vector<SharedTensor> larger;
  for (const SharedTensor& column : columns_) {
    const auto shape = shape_of_rows(capacity, shape_of_a_row(column));
    larger.push_back(BATON_TRY(node.try_tensor(column.dtype(), shape, column.device())).share());
  }
  for (std::uint64_t key = first; key < end;) {
    const std::uint64_t row = key % capacity_;
    const std::uint64_t run = std::min(end - key, capacity_ - row);
    for (std::size_t index = 0; index < columns_.size(); ++index) {
      const auto rows = BATON_TRY(columns_[index].slice(0, row, row + run));
      BATON_TRY(write_tensor(larger[index], key % capacity, rows, Source::may_change));
    }
    key += run;
  }
  capacity_ = capacity;
  columns_ = std::move(larger);
  return {};
}

std::uint64_t Columns::bytes() const {
  std::uint64_t sum = 0;
  for (const SharedTensor& column : columns_) sum += column.nbytes();
  return sum;
}

}  // namespace baton::detail::replay
