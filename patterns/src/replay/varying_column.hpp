#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "patterns/src/replay/byte_queue.hpp"
#include "patterns/src/replay/column_spec.hpp"
#include "patterns/src/replay/leaves.hpp"

namespace baton::detail::replay {

/// Rows of varying length, end to end on the host in the order of their keys. Rows are added after
/// the newest or just before the oldest, and never changed. `Columns` says what the members do.
class VaryingColumn {
 public:
  /// What it takes to know where a row is.
  static constexpr std::uint64_t kBytesPerRow = sizeof(std::uint64_t);

  VaryingColumn(ColumnSpec spec, std::shared_ptr<BlockStore> blocks)
      : spec_(std::move(spec)), bytes_(std::move(blocks)) {}

  [[nodiscard]] const ColumnSpec& spec() const noexcept { return spec_; }

  /// Gives how many records `leaf` has rows for.
  Result<std::uint64_t> check(const Leaf& leaf, bool is_stacked, Checked& checked) const;
  /// Takes the memory for `write`, which then cannot fail. `trim` gives back what was not used.
  Result<void> reserve(const Node& node, const Checked& checked, std::uint64_t first_key);
  void trim() { bytes_.trim(places_.front(), places_.back()); }
  /// Adds empty rows if there is no leaf.
  void write(const Checked& checked, std::uint64_t first_key, std::uint64_t count);
  void drop_before(std::uint64_t key);

  /// Of the rows that it has from the key `first` up to `end`.
  [[nodiscard]] std::uint64_t bytes_of(std::uint64_t first, std::uint64_t end) const;

  Result<Value> gather(const Node& node, std::span<const std::uint64_t> keys, Shape leading) const;

  Result<RawRows> export_rows(std::uint64_t first_key, std::uint64_t count) const;
  Result<void> import_rows(const Node& node, std::uint64_t first_key, std::uint64_t count,
                           const RawRows& raw);

 private:
  struct Row {
    std::uint64_t place = 0;
    std::uint64_t size = 0;
  };

  [[nodiscard]] std::uint64_t end_key() const { return first_key_ + places_.size() - 1; }
  /// Empty if it has none for `key`.
  [[nodiscard]] Row row_of(std::uint64_t key) const;
  [[nodiscard]] bool goes_in_front(std::uint64_t first_key) const;
  void become(const ColumnSpec& changed);
  /// A save takes time, so its rows can be from before or after a change of type.
  Result<void> choose_type(const RawRows& raw, Checked& checked) const;
  Result<TensorMut> gather_padded(const Node& node, std::span<const Row> rows, Shape leading) const;
  Result<TensorMut> gather_packed(const Node& node, std::span<const Row> rows) const;

  ColumnSpec spec_;
  ByteQueue bytes_;
  std::uint64_t first_key_ = 0;
  std::deque<std::uint64_t> places_{ByteQueue::kOrigin};  // Of each row, and of the end.
};

}  // namespace baton::detail::replay
