#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "baton/node.hpp"

namespace baton::detail::replay {

/// The blocks of a replay's varying columns, which are all of one size.
///
/// A full replay frees blocks as fast as it needs them. If each went through the pool, they would
/// in time lie scattered among batches and messages, with no long gap between. So it keeps some.
class BlockStore {
 public:
  struct Block {
    SharedTensor owner;
    std::byte* bytes;
  };

  /// `block_bytes` is a power of two.
  explicit BlockStore(std::uint64_t block_bytes) : block_bytes_(block_bytes) {}

  [[nodiscard]] std::uint64_t block_bytes() const noexcept { return block_bytes_; }

  Result<Block> take(const Node& node) {
    if (spares_.empty()) {
      auto owner = BATON_TRY(node.try_tensor(DType::u8, {static_cast<std::int64_t>(block_bytes_)}));
      auto* const bytes = static_cast<std::byte*>(owner.data());
      spares_.push_back({std::move(owner).share(), bytes});
    }
    Block block = std::move(spares_.back());
    spares_.pop_back();
    ++in_use_;
    return block;
  }

  void give_back(Block block) {
    spares_.push_back(std::move(block));
    --in_use_;
    while (spares_.size() > in_use_ / kInUsePerSpare) spares_.pop_back();
  }

  void free_spares() { spares_.clear(); }

 private:
  static constexpr std::size_t kInUsePerSpare = 4;

  std::uint64_t block_bytes_;
  std::size_t in_use_ = 0;
  std::vector<Block> spares_;
};

}  // namespace baton::detail::replay
