#include "patterns/src/replay/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "baton/detail/node_handle.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {
namespace {

/// A varying column has two blocks that are partly used. This keeps those to a small share.
std::uint64_t block_bytes_for(std::uint64_t most_bytes, std::uint64_t columns) {
  return std::clamp<std::uint64_t>(std::bit_floor(most_bytes / 128 / columns), 4 << 10, 1 << 20);
}

/// Empty unless the leaf at `path` is an item of a list, whose length may be what has changed.
std::string how_to_vary_list(std::string_view path) {
  if (!path.ends_with(']') || path.ends_with("\"]")) return "";
  return how_to_vary(path.substr(0, path.rfind('[')));
}

/// For a leaf that only one of the first record and this one has.
Error unmatched(std::string_view path, std::string_view what) {
  return {ErrorKind::type_mismatch,
          fmt::format("{} {}{}{}", path, what, kLikeTheFirst, how_to_vary_list(path))};
}

}  // namespace

Columns::Columns(const Node& node, std::uint64_t capacity, const ReplayOptions& options)
    : node_(handle_to(node)),
      capacity_(capacity),
      rows_(capacity),
      is_fifo_(options.sampling == Sampling::fifo) {}

Result<Columns> Columns::allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options) {
  const auto with_rows = [&](std::uint64_t capacity) -> Result<Columns> {
    return make(node, BATON_TRY(RecordForm::of(first, is_stacked, options)), capacity, options);
  };
  if (!options.max_bytes) return with_rows(options.capacity);
  const Columns trial = BATON_TRY(with_rows(1));
  const Rows rows = BATON_TRY(trial.check(first, is_stacked));
  const std::uint64_t count = std::max<std::uint64_t>(rows.count, 1);
  return with_rows(BATON_TRY(rows_within(*options.max_bytes, options.capacity,
                                         trial.fixed_row_bytes_, rows.varying_bytes / count)));
}

Result<Columns> Columns::restore(const Node& node, Value form, std::vector<ColumnSpec> specs,
                                 std::uint64_t capacity, const ReplayOptions& options) {
  RecordForm given{std::move(form), std::move(specs)};
  BATON_TRY(given.check());
  if (capacity == 0 || capacity > options.capacity) {
    return Error(ErrorKind::malformed, "the number of rows does not match the capacity");
  }
  for (ColumnSpec& spec : given.specs) {
    if (options.device && spec.kind <= Kind::array) spec.device = *options.device;
  }
  return make(node, std::move(given), capacity, options);
}

Result<Columns> Columns::make(const Node& node, RecordForm form, std::uint64_t capacity,
                              const ReplayOptions& options) {
  Columns made(node, capacity, options);
  made.blocks_ = std::make_shared<BlockStore>(
      block_bytes_for(options.max_bytes.value_or(node.stats().pool_bytes), form.specs.size()));
  for (ColumnSpec& spec : form.specs) {
    if (!made.index_of_.emplace(spec.path, made.size()).second) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("{} is in the record twice", spec.path));
    }
    if (spec.kind == Kind::fixed) {
      made.fixed_row_bytes_ += spec.row_bytes();
      made.columns_.emplace_back(BATON_TRY(FixedColumn::allocate(node, std::move(spec), capacity)));
    } else {
      made.varying_.push_back(made.size());
      made.columns_.emplace_back(VaryingColumn(std::move(spec), made.blocks_));
    }
  }
  made.form_ = std::move(form.form);
  made.bound_ = ByteBound(node, options.max_bytes, made.bytes());
  return made;
}

const ColumnSpec& Columns::spec(std::size_t column) const {
  return std::visit([](const auto& any) -> const ColumnSpec& { return any.spec(); },
                    columns_[column]);
}

std::vector<std::size_t> Columns::columns_under(std::string_view name) const {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < size(); ++column) {
    if (match_name(spec(column).path, name) != Match::none) found.push_back(column);
  }
  return found;
}

const SharedTensor* Columns::tensor(std::size_t column) {
  finish_writes();
  const auto* fixed = std::get_if<FixedColumn>(&columns_[column]);
  return fixed != nullptr ? &fixed->tensor() : nullptr;
}

std::size_t Columns::find_column(std::string_view path, std::size_t expected) const {
  if (expected < size() && spec(expected).path == path) return expected;
  const auto found = index_of_.find(path);
  return found != index_of_.end() ? found->second : size();
}

Result<Columns::Rows> Columns::check(Value& records, bool is_stacked, bool is_whole) const {
  Rows rows{.sources = std::vector<Checked>(size())};
  std::size_t expected = 0;
  const std::string* first_path = nullptr;
  const auto varies = [&](std::string_view path) {
    const std::size_t column = varying_.empty() ? size() : find_column(path, expected);
    return column != size() && spec(column).kind != Kind::fixed;
  };
  BATON_TRY(for_each_leaf(records, is_stacked, varies, [&](const Leaf& leaf) -> Result<void> {
    const std::size_t index = find_column(leaf.path, expected);
    if (index == size() || rows.sources[index].leaf != nullptr) {
      return unmatched(leaf.path, "is one too many");
    }
    expected = index + 1;
    Checked& checked = rows.sources[index];
    checked.leaf = leaf.value;
    const std::uint64_t count = BATON_TRY(std::visit(
        [&](const auto& any) { return any.check(leaf, is_stacked, checked); }, columns_[index]));
    rows.varying_bytes += checked.bytes_of_rows();
    if (first_path == nullptr) {
      first_path = &spec(index).path;
      rows.count = count;
    }
    if (count == rows.count) return {};
    return Error(ErrorKind::type_mismatch,
                 fmt::format("{} has {} rows, but {} has {}{}", leaf.path, count, *first_path,
                             rows.count, how_to_vary_list(leaf.path)));
  }));
  rows.varying_bytes += rows.count * varying_.size() * VaryingColumn::kBytesPerRow;
  const auto missing = std::ranges::find(rows.sources, nullptr, &Checked::leaf);
  if (!is_whole || missing == rows.sources.end()) return rows;
  return unmatched(spec(missing - rows.sources.begin()).path, "is missing");
}

Result<void> Columns::admit(const Rows& rows, std::uint64_t oldest, std::uint64_t end) {
  if (rows.count > capacity_) {
    return Error(ErrorKind::exhausted,
                 fmt::format("max_bytes has room for {} such records, and this insert has {}",
                             capacity_, rows.count));
  }
  if (varying_.empty()) return {};
  const std::uint64_t held = varying_bytes(0, end);
  const std::uint64_t first_kept = std::max(oldest + capacity_, end + rows.count) - capacity_;
  const std::uint64_t wanted = varying_bytes(first_kept, end) + rows.varying_bytes;
  bound_.raise_to(node_, wanted, held);
  if (wanted <= bound_.limit()) return {};
  // No record is lost to a bound that the user did not ask for. A fifo's writer can wait.
  bound_.raise_to(node_, rows.varying_bytes, held);
  if ((bound_.is_given() || is_fifo_) && rows.varying_bytes <= bound_.limit()) return {};
  return bound_.refusal(rows.varying_bytes, held);
}

std::uint64_t Columns::excess(std::uint64_t count, std::uint64_t varying_bytes,
                              std::uint64_t oldest, std::uint64_t end) const {
  std::uint64_t kept = std::min(std::max(oldest + capacity_, end + count) - capacity_, end);
  const auto is_too_much_from = [&](std::uint64_t key) {
    return key < end && bound_.limit() < this->varying_bytes(key, end) + varying_bytes;
  };
  while (is_too_much_from(kept)) {  // In long steps, since a waiting writer asks again and again.
    std::uint64_t step = 1;
    while (is_too_much_from(kept + (2 * step))) step *= 2;
    kept += step;
  }
  return kept - oldest;
}

void Columns::drop_before(std::uint64_t key) {
  for (const std::size_t index : varying_)
    std::get<VaryingColumn>(columns_[index]).drop_before(key);
}

Result<void> Columns::write(const Rows& rows, std::uint64_t first_key) {
  finish_writes();
  Result<void> written;
  for (const std::size_t index : varying_) {
    auto& column = std::get<VaryingColumn>(columns_[index]);
    if (written.is_ok()) written = column.reserve(node_, rows.sources[index], first_key);
  }
  if (written.is_ok()) written = write_fixed(rows, first_key);
  for (const std::size_t index : varying_) {
    auto& column = std::get<VaryingColumn>(columns_[index]);
    written.is_ok() ? column.write(rows.sources[index], first_key, rows.count) : column.trim();
  }
  if (written.is_err()) blocks_->free_spares();  // They may be all that the pool had left.
  return written;
}

Result<void> Columns::write_fixed(const Rows& rows, std::uint64_t first_key) {
  for (std::size_t index = 0; index < size(); ++index) {
    auto* const column = std::get_if<FixedColumn>(&columns_[index]);
    if (column == nullptr) continue;
    BATON_TRY(column->write(rows.sources[index], first_key, rows.count));
    if (column->has_unfinished_write()) unfinished_.push_back(index);
  }
  return {};
}

void Columns::finish_writes() {
  for (const std::size_t index : unfinished_) std::get<FixedColumn>(columns_[index]).finish_write();
  unfinished_.clear();
}

Result<Value> Columns::read(const Node& node, std::span<const std::uint64_t> keys) {
  return assemble(
      form_, [&](std::size_t column) { return gather(node, column, keys, {std::ssize(keys)}); });
}

Result<Value> Columns::gather(const Node& node, std::size_t column,
                              std::span<const std::uint64_t> keys, const Shape& leading) {
  finish_writes();
  return std::visit([&](const auto& any) { return any.gather(node, keys, leading); },
                    columns_[column]);
}

Result<Value> Columns::assemble(const Value& part,
                                FunctionRef<Result<Value>(std::size_t column)> make) {
  if (const auto* column = part.get_if<std::int64_t>()) return make(*column);
  return nesting::with_parts_replaced(part,
                                      [&](const Value& inner) { return assemble(inner, make); });
}

Result<void> Columns::reserve(const Node& node, std::uint64_t count, std::uint64_t first,
                              std::uint64_t end) {
  if (count <= rows_) return {};
  finish_writes();
  std::vector<std::pair<FixedColumn*, FixedColumn>> larger;
  for (Column& column : columns_) {
    if (auto* const fixed = std::get_if<FixedColumn>(&column)) {
      larger.emplace_back(fixed, BATON_TRY(fixed->resized(node, count, first, end)));
    }
  }
  for (auto& [column, resized] : larger) *column = std::move(resized);
  rows_ = count;
  return {};
}

Result<RawRows> Columns::export_rows(std::size_t column, std::uint64_t first_key,
                                     std::uint64_t count) {
  finish_writes();
  return std::visit([&](const auto& any) { return any.export_rows(first_key, count); },
                    columns_[column]);
}

Result<void> Columns::import_rows(std::size_t column, std::uint64_t first_key, std::uint64_t count,
                                  const RawRows& raw) {
  finish_writes();
  if (auto* const fixed = std::get_if<FixedColumn>(&columns_[column])) {
    return fixed->import_rows(first_key, count, raw);
  }
  return std::get<VaryingColumn>(columns_[column]).import_rows(node_, first_key, count, raw);
}

std::uint64_t Columns::varying_bytes(std::uint64_t first, std::uint64_t end) const {
  std::uint64_t sum = 0;
  for (const std::size_t index : varying_) {
    sum += std::get<VaryingColumn>(columns_[index]).bytes_of(first, end);
  }
  return sum;
}

std::uint64_t Columns::bytes() const {
  return (rows_ * fixed_row_bytes_) + varying_bytes(0, kNoKey);
}

std::uint64_t Columns::bytes_of(std::uint64_t key) const {
  return fixed_row_bytes_ + varying_bytes(key, key + 1);
}

}  // namespace baton::detail::replay
