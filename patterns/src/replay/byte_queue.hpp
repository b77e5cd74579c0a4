#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "patterns/src/replay/block_store.hpp"

namespace baton::detail::replay {

/// A run of bytes that grows at either end and shrinks at the front. It is in blocks of one size,
/// which rows straddle: so no gap is left between rows, and any block that is freed fits the next.
class ByteQueue {
 public:
  /// Far from 0, so that there is room before it.
  static constexpr std::uint64_t kOrigin = std::uint64_t{1} << 62;

  explicit ByteQueue(std::shared_ptr<BlockStore> store)
      : block_bytes_(store->block_bytes()), store_(std::move(store)) {}

  /// Has it hold the places from `begin` up to `end`, which include all that are in use. If it
  /// fails, some blocks may have been added.
  Result<void> hold(const Node& node, std::uint64_t begin, std::uint64_t end);
  /// Frees the blocks that have none of those places.
  void trim(std::uint64_t begin, std::uint64_t end);

  void write(std::uint64_t place, std::span<const std::byte> bytes);
  void read(std::uint64_t place, std::span<std::byte> out) const;
  /// Calls `each` with the parts of a range, one for each block that it is in.
  void for_parts(std::uint64_t place, std::uint64_t size,
                 FunctionRef<void(std::span<std::byte>)> each) const;

 private:
  std::uint64_t block_bytes_;
  std::shared_ptr<BlockStore> store_;
  std::uint64_t first_ = 0;  // The place of the first block, over `block_bytes_`.
  std::deque<BlockStore::Block> blocks_;
};

}  // namespace baton::detail::replay
