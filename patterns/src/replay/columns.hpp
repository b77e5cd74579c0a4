#pragma once

#include <cstdint>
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
  /// Records that are known to fit: for each column, a tensor with `count` rows.
  struct Rows {
    std::vector<HeldTensor> tensors;
    std::uint64_t count = 0;
  };

  /// For records like `first`.
  static Result<Columns> allocate(const Node& node, Value& first, bool is_stacked,
                                  const ReplayOptions& options);

  Result<Rows> check(Value& records, bool is_stacked) const;
  /// Only a GPU fails, and then leaves those rows with part of each record.
  Result<void> write(const Rows& rows, std::uint64_t first_key) const;
  /// The records, stacked in new tensors.
  Result<Value> read(const Node& node, std::span<const std::uint64_t> keys) const;

  /// Has it hold at least `capacity` records, and keep those from the key `first` up to `end`.
  /// On failure it is as it was.
  Result<void> reserve(const Node& node, std::uint64_t capacity, std::uint64_t first,
                       std::uint64_t end);

  [[nodiscard]] std::uint64_t bytes() const;

 private:
  explicit Columns(std::uint64_t capacity) : capacity_(capacity) {}

  Result<void> copy_rows(const SharedTensor& column, std::span<const std::uint64_t> keys,
                         TensorMut& out) const;

  std::uint64_t capacity_;
  Value form_;                         // The first record, with a number for each leaf.
  std::vector<SharedTensor> columns_;  // In the order of its leaves.
  std::map<std::string, std::size_t> index_of_;
};

}  // namespace baton::detail::replay
