#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/src/gpu/slab_view.hpp"
#include "baton/gpu_pool.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

/// One node's memory on one GPU, or its pinned host memory: slabs that are kept for reuse, and the
/// blocks in them. The ledger says when a block is free.
///
/// A dead holder's GPU may write on for a while, so a block that one had is never used again. Its
/// slab is avoided from then on, and given back to the driver when its other blocks are free.
class SlabPool : public std::enable_shared_from_this<SlabPool> {
 public:
  struct Parts {
    std::weak_ptr<Transport> transport;
    const Gpu& gpu;  ///< For pinned memory, any.
    SlabKind kind = SlabKind::pinned;
    std::uint64_t granularity = 0;
    std::uint64_t budget = 0;
  };

  explicit SlabPool(Parts parts) noexcept : parts_(std::move(parts)) {}

  [[nodiscard]] SlabKind kind() const noexcept { return parts_.kind; }
  [[nodiscard]] const Gpu& gpu() const noexcept { return parts_.gpu; }

  /// Only a user's call waits for emptied slabs to get back to the driver. A sender may be the
  /// service thread, and tries again anyway.
  enum class Caller : std::uint8_t { user, sender };

  /// As `Ledger::try_allocate`. It is also `exhausted` when the GPU is full of others' memory.
  Result<StorageRef> try_allocate(std::uint64_t bytes, Caller caller = Caller::user);

  [[nodiscard]] gpu::PoolStats stats();
  [[nodiscard]] std::vector<gpu::SlabSnapshot> snapshot();
  void reset_peaks();
  /// Gives back the slabs that have no blocks, and waits for this process's part in that.
  void empty_cache();
  /// The same, and from now on for each slab as soon as it has none.
  void close();

 private:
  class Own;

  struct Extent {
    std::uint64_t size = 0;
    std::uint64_t requested = 0;
    gpu::BlockState state = gpu::BlockState::allocated;
  };

  struct Arena {
    std::shared_ptr<Slab> slab;
    std::shared_ptr<Segment> segment;  // Null for pinned memory.
    bool is_for_small = false;
    Allocator free;
    std::map<std::uint64_t, Extent> extents;  // By offset.
    std::size_t live = 0;
    Ledger::Fate fate = Ledger::Fate::freed;  // The worst of its blocks'.
  };
  using Arenas = std::list<Arena>;

  struct Spot {
    Arenas::iterator arena;
    std::uint64_t offset = 0;
  };

  Result<std::optional<Spot>> find_spot(Transport& transport, std::uint64_t bytes, Caller caller);
  bool retire_empty_slabs();
  std::optional<Spot> take(std::uint64_t bytes, bool from_any);
  Result<Spot> grow(Transport& transport, std::uint64_t bytes, bool generously);
  Result<Arena> make_arena(Transport& transport, std::uint64_t size) const;
  void on_dropped(Spot spot);
  void on_unused(Spot spot, Ledger::Fate fate);
  // These need `mutex_`, under which the ledger is never called.
  Spot occupy(Arenas::iterator arena, std::uint64_t offset, std::uint64_t bytes);
  void retire(Arenas::iterator arena);

  Parts parts_;
  std::mutex growing_;  // Taken first.
  std::mutex mutex_;
  Arenas arenas_;
  gpu::PoolStats stats_;
  bool closed_ = false;
};

}  // namespace baton::detail
