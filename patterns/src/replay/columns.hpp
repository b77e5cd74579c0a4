#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/leaves.hpp"

namespace baton::detail::replay {

/// The memory of a replay: for each leaf of a record, one tensor with a row for each record. The
/// record with the key `k` is in row `k % capacity`.
class Columns {
 public:
  /// Records that are known to fit. It points into them.
  struct Rows {
    struct Source {
      Value* leaf = nullptr;
      std::size_t numbers_at = 0;  ///< Where its elements are in `numbers`, unless it is a tensor.
    };

    std::vector<Source> sources;  ///< By column.
    std::vector<std::byte> numbers;
    std::uint64_t count = 0;
  };

  /// For records like `first`.
  static Result<Columns> allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options);

  Result<Rows> check(Value& records, bool is_stacked) const;

  /// Only a GPU fails, and then leaves those rows with part of each record.
  ///
  /// It takes each large `TensorMut` out of the records, and leaves its copy to `finish_writes`.
  /// Nobody else can change such a tensor, so its writer need not wait for the copy.
  Result<void> write(const Rows& rows, std::uint64_t first_key);
  [[nodiscard]] bool has_unfinished_writes() const noexcept { return !unfinished_.empty(); }
  /// Whatever reads or writes rows does this first.
  void finish_writes();

  /// The records, stacked in new tensors.
  Result<Value> read(const Node& node, std::span<const std::uint64_t> keys);

  /// Has it hold at least `capacity` records, and keep those from the key `first` up to `end`.
  /// On failure it is as it was.
  Result<void> reserve(const Node& node, std::uint64_t capacity, std::uint64_t first,
                       std::uint64_t end);

  [[nodiscard]] std::uint64_t bytes() const;

 private:
  struct UnfinishedWrite {
    TensorMut rows;
    std::size_t column;
    std::uint64_t first_row;
  };

  explicit Columns(std::uint64_t capacity) : capacity_(capacity) {}

  /// The column of `leaf`, which as a rule is the one after the last leaf's. Past the end if none.
  [[nodiscard]] std::size_t find_column(const Leaf& leaf, std::size_t expected) const;
  Result<void> write_column(std::size_t index, const Rows& rows, std::uint64_t first_row);

  std::uint64_t capacity_;
  Value form_;                         // The first record, with a number for each leaf.
  std::vector<SharedTensor> columns_;  // In the order of its leaves.
  std::vector<std::string> paths_;     // By column.
  std::map<std::string, std::size_t, std::less<>> index_of_;
  std::vector<UnfinishedWrite> unfinished_;
};

}  // namespace baton::detail::replay
