#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/byte_bound.hpp"
#include "patterns/src/replay/first_record.hpp"
#include "patterns/src/replay/fixed_column.hpp"
#include "patterns/src/replay/varying_column.hpp"

namespace baton::detail::replay {

/// The memory of a replay: a column for each leaf of a record, with a row for each key. Rows are
/// written in the order of their keys, or just before the oldest.
class Columns {
 public:
  /// Records that are known to fit. It points into them.
  struct Rows {
    std::vector<Checked> sources;  ///< By column.
    std::uint64_t count = 0;
    std::uint64_t varying_bytes = 0;
  };

  /// For records like `first`.
  static Result<Columns> allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options);
  /// Empty columns like those that gave `form`, `specs` and `capacity`. Fails with `malformed` if
  /// none could have.
  static Result<Columns> restore(const Node& node, Value form, std::vector<ColumnSpec> specs,
                                 std::uint64_t capacity, const ReplayOptions& options);

  [[nodiscard]] std::size_t size() const noexcept { return columns_.size(); }
  /// How many records it holds. `max_bytes` can make that less than the option.
  [[nodiscard]] std::uint64_t capacity() const noexcept { return capacity_; }
  /// Its dtype can change at a write.
  [[nodiscard]] const ColumnSpec& spec(std::size_t column) const;
  /// The first record, with the number of its column for each leaf.
  [[nodiscard]] const Value& form() const noexcept { return form_; }
  /// Those of the field that a user calls `name`.
  [[nodiscard]] std::vector<std::size_t> columns_under(std::string_view name) const;
  /// Null if its rows vary. Else the key `k` is in row `k % shape[0]`, until the next write.
  const SharedTensor* tensor(std::size_t column);

  /// Unless they have to be whole, the leaves that they lack are written as zeros, or empty.
  Result<Rows> check(Value& records, bool is_stacked, bool is_whole = true) const;

  /// Fails with `exhausted` if the bound in bytes has no room for `rows`, whatever makes way. The
  /// replay holds the keys from `oldest` up to `end`.
  Result<void> admit(const Rows& rows, std::uint64_t oldest, std::uint64_t end);
  /// How many of the oldest records have to go before `count` that were admitted can be written.
  [[nodiscard]] std::uint64_t excess(std::uint64_t count, std::uint64_t varying_bytes,
                                     std::uint64_t oldest, std::uint64_t end) const;
  /// Frees the varying rows of older records.
  void drop_before(std::uint64_t key);

  /// Fails with `exhausted`, and writes nothing, if the pool has no room for the varying rows. A
  /// GPU can fail too, and then leaves those rows with part of each record.
  ///
  /// It takes each large `TensorMut` out of the records, and leaves its copy to `finish_writes`.
  /// Nobody else can change such a tensor, so its writer need not wait for the copy.
  Result<void> write(const Rows& rows, std::uint64_t first_key);
  [[nodiscard]] bool has_unfinished_writes() const noexcept { return !unfinished_.empty(); }
  /// Whatever reads or writes rows does this first.
  void finish_writes();

  /// The records, stacked in new tensors.
  Result<Value> read(const Node& node, std::span<const std::uint64_t> keys);
  /// The same for one column, with the dimensions `leading` in place of one that counts the keys.
  /// It is a tensor, a `Padded` or packed strings.
  Result<Value> gather(const Node& node, std::size_t column, std::span<const std::uint64_t> keys,
                       const Shape& leading);
  /// A copy of `part`, which is `form` or in it, with what `make` gives for each leaf.
  static Result<Value> assemble(const Value& part,
                                FunctionRef<Result<Value>(std::size_t column)> make);

  /// Has it hold at least `count` records, and keep those from the key `first` up to `end`. On
  /// failure it is as it was.
  Result<void> reserve(const Node& node, std::uint64_t count, std::uint64_t first,
                       std::uint64_t end);

  Result<RawRows> export_rows(std::size_t column, std::uint64_t first_key, std::uint64_t count);
  /// Fails with `malformed` if they do not fit the column.
  Result<void> import_rows(std::size_t column, std::uint64_t first_key, std::uint64_t count,
                           const RawRows& raw);

  /// Of the fixed columns whole, and of the varying rows that it holds.
  [[nodiscard]] std::uint64_t bytes() const;
  /// Of one record.
  [[nodiscard]] std::uint64_t bytes_of(std::uint64_t key) const;

 private:
  using Column = std::variant<FixedColumn, VaryingColumn>;

  Columns(const Node& node, std::uint64_t capacity, const ReplayOptions& options);

  static Result<Columns> make(const Node& node, RecordForm form, std::uint64_t capacity,
                              const ReplayOptions& options);
  /// The column of `path`, which as a rule is the one after the last leaf's. Past the end if none.
  [[nodiscard]] std::size_t find_column(std::string_view path, std::size_t expected) const;
  [[nodiscard]] std::uint64_t varying_bytes(std::uint64_t first, std::uint64_t end) const;
  Result<void> write_fixed(const Rows& rows, std::uint64_t first_key);

  Node node_;
  std::uint64_t capacity_;
  std::uint64_t rows_;  // Of each fixed column: more than `capacity_` once a fifo has grown.
  std::uint64_t fixed_row_bytes_ = 0;
  bool is_fifo_;
  ByteBound bound_;
  std::shared_ptr<BlockStore> blocks_;
  Value form_;
  std::vector<Column> columns_;
  std::vector<std::size_t> varying_;
  std::vector<std::size_t> unfinished_;
  std::map<std::string, std::size_t, std::less<>> index_of_;
};

}  // namespace baton::detail::replay
