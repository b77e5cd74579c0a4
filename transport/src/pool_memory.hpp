#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "transport/src/bell.hpp"
#include "transport/src/shared_memory.hpp"

namespace baton::detail {

/// One node's pool as some process sees it: a bell, then the blocks.
///
/// A pool may be far larger than what is used of it, so it is mapped in windows that all begin at
/// its start and double in size. A block is always reached through the smallest window that holds
/// it, and so has one address for as long as it lives.
class PoolMemory {
 public:
  static constexpr std::uint64_t kFirstBlock = std::uint64_t{64} << 10;
  static constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 44;

  /// `malformed` if `memory` cannot be a pool.
  static Result<std::unique_ptr<PoolMemory>> open(Fd memory);

  PoolMemory(Fd memory, std::uint64_t size, Mapping first_window);

  [[nodiscard]] const Fd& fd() const noexcept { return memory_; }
  [[nodiscard]] Bell& bell() const noexcept { return *bell_; }

  /// Where `size` bytes at `offset` are. `malformed` if they are not in the pool.
  Result<std::byte*> address(std::uint64_t offset, std::uint64_t size);

 private:
  static constexpr int kFirstWindowBits = 28;

  Result<std::byte*> map_window(std::size_t index);

  Fd memory_;
  std::uint64_t size_;
  Bell* bell_;
  std::array<std::atomic<std::byte*>, 44 - kFirstWindowBits + 1> windows_{};
  std::mutex mutex_;
  std::vector<Mapping> mappings_;
};

}  // namespace baton::detail
