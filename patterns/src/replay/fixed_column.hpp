#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "baton/node.hpp"
#include "patterns/src/replay/column_spec.hpp"
#include "patterns/src/replay/leaves.hpp"

namespace baton::detail::replay {

/// One tensor with a row for each record. The key `k` is in row `k % capacity`. `Columns` says what
/// the members do.
class FixedColumn {
 public:
  static Result<FixedColumn> allocate(const Node& node, ColumnSpec spec, std::uint64_t capacity);

  [[nodiscard]] const ColumnSpec& spec() const noexcept { return spec_; }
  [[nodiscard]] const SharedTensor& tensor() const noexcept { return rows_; }

  /// Gives how many records `leaf` has rows for.
  Result<std::uint64_t> check(const Leaf& leaf, bool is_stacked, Checked& checked) const;
  /// Writes zeros if there is no leaf.
  Result<void> write(const Checked& checked, std::uint64_t first_key, std::uint64_t count);
  [[nodiscard]] bool has_unfinished_write() const noexcept { return unfinished_.has_value(); }
  void finish_write();

  Result<Value> gather(const Node& node, std::span<const std::uint64_t> keys, Shape leading) const;

  /// A column of `capacity` rows, with those of this one from the key `first` up to `end`.
  Result<FixedColumn> resized(const Node& node, std::uint64_t capacity, std::uint64_t first,
                              std::uint64_t end) const;

  Result<RawRows> export_rows(std::uint64_t first_key, std::uint64_t count) const;
  Result<void> import_rows(std::uint64_t first_key, std::uint64_t count, const RawRows& raw);

 private:
  struct UnfinishedWrite {
    TensorMut rows;
    std::uint64_t first_row;
  };

  FixedColumn(ColumnSpec spec, SharedTensor rows)
      : spec_(std::move(spec)), rows_(std::move(rows)) {}

  [[nodiscard]] std::uint64_t capacity() const { return rows_.shape()[0]; }
  [[nodiscard]] Error unlike(const Elements& given, Shape row) const;
  Result<void> become(const ColumnSpec& changed);
  Result<void> write_host_bytes(std::span<const std::byte> bytes, std::uint64_t first_row,
                                std::uint64_t count) const;

  ColumnSpec spec_;
  SharedTensor rows_;
  std::uint64_t rows_used_ = 0;  // The pages of the rest take no memory until they are touched.
  std::optional<UnfinishedWrite> unfinished_;
};

}  // namespace baton::detail::replay
