#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "baton/node.hpp"

namespace baton::detail::replay {

/// A run of bytes that grows at either end and shrinks at the front. It is in blocks of one size,
/// which rows straddle: so no gap is left between rows, and any block that is freed fits the next.
class ByteQueue {
 public:
  /// Far from 0, so that there is room before it.
  static constexpr std::uint64_t kOrigin = std::uint64_t{1} << 62;

  /// `block_bytes` is a power of two.
  explicit ByteQueue(std::uint64_t block_bytes) : block_bytes_(block_bytes) {}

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
  struct Block {
    SharedTensor owner;
    std::byte* bytes;
  };

  std::uint64_t block_bytes_;
  std::uint64_t first_ = 0;  // The place of the first block, over `block_bytes_`.
  std::deque<Block> blocks_;
};

}  // namespace baton::detail::replay
