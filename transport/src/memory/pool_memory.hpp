#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "baton/detail/fork.hpp"
#include "transport/src/memory/node_futex.hpp"
#include "transport/src/memory/node_record.hpp"
#include "transport/src/memory/page_set.hpp"
#include "transport/src/memory/slab.hpp"
#include "transport/src/memory/visible_gpus.hpp"

namespace baton::detail {

/// One node's pool as some process sees it: a header, the blocks, and the bitmaps of exact claims.
///
/// A pool may be far larger than what is used of it, so it is mapped in windows that all begin at
/// its start and double in size. A block is always reached through the smallest window that holds
/// it, and so has one address for as long as it lives.
class PoolMemory {
 public:
  static constexpr std::uint64_t kFirstBlock = std::uint64_t{64} << 10;
  static constexpr std::uint64_t kMaxSize = std::uint64_t{1} << 44;

  static constexpr std::uint32_t kClaimSlots = 256;

  /// What the processes that use the pool share about their claims on it. See claims.hpp.
  struct Claims {
    std::atomic<std::uint64_t> epoch;      ///< How many open claims have been made.
    std::atomic<std::uint64_t> end;        ///< No exact claim has ever reached past this offset.
    std::atomic<std::uint32_t> complete;   ///< Not zero while every holder has a claim.
    std::atomic<std::uint32_t> abandoned;  ///< Not zero once the owner has begun to shut down.
  };

  /// The size of a file that has room for blocks up to the offset `end`, and the reverse.
  static std::uint64_t file_size_for(std::uint64_t end) noexcept;
  static std::uint64_t end_for(std::uint64_t file_size) noexcept;

  /// `malformed` if `memory` cannot be a pool.
  static Result<std::unique_ptr<PoolMemory>> open(Fd memory);

  PoolMemory(Fd memory, std::uint64_t size, Mapping first_window);
  PoolMemory(const PoolMemory&) = delete;
  PoolMemory& operator=(const PoolMemory&) = delete;
  ~PoolMemory();

  [[nodiscard]] const Fd& fd() const noexcept { return memory_; }
  [[nodiscard]] NodeFutex& futex() const noexcept { return header_->futex; }
  [[nodiscard]] VisibleGpus& visible_gpus() const noexcept { return header_->visible_gpus; }
  [[nodiscard]] SlabList& slab_list() const noexcept { return header_->slab_list; }
  [[nodiscard]] NodeRecord& record() const noexcept { return header_->record; }
  /// The same in a mapping of a pool's first `kFirstBlock` bytes.
  static NodeRecord& record_in(const Mapping& header) noexcept {
    return header.at<Header>(0).record;
  }
  [[nodiscard]] Claims& claims() const noexcept { return header_->claims; }

  /// Has `note_sigterm`, which a signal handler may call, write to this pool and no other.
  void take_notes_of_sigterm() noexcept { taking_notes = this; }
  static void note_sigterm() noexcept;
  /// Whether the owner, a Python program, has said that it has had SIGTERM.
  [[nodiscard]] bool has_sigterm() const noexcept { return header_->sigterm != 0; }
  /// When a process of the owner's tree was last at work after SIGTERM, in ticks of the clock.
  [[nodiscard]] std::atomic<std::int64_t>& work_after_sigterm() const noexcept {
    return header_->work_after_sigterm;
  }

  /// Where in the file the blocks are, and the bitmap of one slot.
  [[nodiscard]] ByteRange blocks() const noexcept { return {kFirstBlock, size_}; }
  [[nodiscard]] ByteRange bitmap(std::uint32_t slot) const noexcept;

  /// Further mappings that the layer above keeps for as long as the pool is known. It guards them.
  [[nodiscard]] std::shared_ptr<void>& other_mappings() noexcept { return other_mappings_; }

  /// Where `size` bytes at `offset` are. `malformed` if they are not in the pool.
  Result<std::byte*> address(std::uint64_t offset, std::uint64_t size);

 private:
  static constexpr int kFirstWindowBits = 28;

  struct Header {
    NodeFutex futex;
    alignas(kCacheLine) VisibleGpus visible_gpus;
    Claims claims;
    SlabList slab_list;
    std::atomic<std::uint32_t> sigterm;
    std::atomic<std::int64_t> work_after_sigterm;
    NodeRecord record;
  };
  static_assert(sizeof(Header) <= kFirstBlock);

  Result<std::byte*> map_window(std::size_t index);

  static inline std::atomic<PoolMemory*> taking_notes{nullptr};

  Generation generation_;
  Fd memory_;
  std::uint64_t size_;  // Without the bitmaps.
  Header* header_;
  std::array<std::atomic<std::byte*>, 44 - kFirstWindowBits + 1> windows_{};
  std::mutex mutex_;
  std::vector<Mapping> mappings_;
  std::shared_ptr<void> other_mappings_;
};

}  // namespace baton::detail
