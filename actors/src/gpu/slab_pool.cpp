#include "actors/src/gpu/slab_pool.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "actors/src/gpu/block_storage.hpp"
#include "gpu/src/completions.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

using Fate = Ledger::Fate;
using gpu::BlockState;

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;

/// What CUDA's libraries expect of an allocation.
constexpr std::uint64_t kAlignment = 512;

/// Small blocks have slabs of their own, so that one which lives long keeps little from the driver.
constexpr std::uint64_t kLargestSmall = kMiB;

constexpr std::chrono::milliseconds kUnmapping{500};

std::uint64_t round_up(std::uint64_t bytes, std::uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::uint64_t extent_for(std::uint64_t bytes) {
  return Allocator::extent_size(round_up(bytes, kAlignment));
}

/// Slabs grow with the pool, because each costs every holder a descriptor and a mapping.
std::uint64_t generous_size(bool is_for_small, std::uint64_t reserved) {
  return is_for_small ? std::clamp(reserved, 2 * kMiB, 256 * kMiB)
                      : std::clamp(reserved / 2, 16 * kMiB, 2048 * kMiB);
}

void add(gpu::ByteCount& count, std::uint64_t bytes) {
  count.current += bytes;
  count.peak = std::max(count.peak, count.current);
}

}  // namespace

/// The owner's own storage of a block, which tells the pool when its last handle goes.
class SlabPool::Own final : public BlockStorage {
 public:
  Own(StorageRef of_block, SlabView::Mapped mapped, std::shared_ptr<SlabPool> pool, Spot spot)
      : BlockStorage(std::move(of_block), std::move(mapped)), pool_(std::move(pool)), spot_(spot) {}

 private:
  void on_dropped() noexcept override {
    if (!block().inherited()) pool_->on_dropped(spot_);
  }

  std::shared_ptr<SlabPool> pool_;
  Spot spot_;
};

Result<StorageRef> SlabPool::try_allocate(std::uint64_t bytes, Caller caller) {
  if (bytes > parts_.budget || round_up(bytes, parts_.granularity) > parts_.budget) {
    return Error(
        ErrorKind::exhausted,
        fmt::format("{} can never fit in a pool of {} of {}: raise {} in the node's options",
                    format_bytes(bytes), format_bytes(parts_.budget),
                    kind() == SlabKind::pinned ? "pinned memory" : to_string(parts_.gpu.device),
                    kind() == SlabKind::pinned ? "pool_bytes" : "the GPU's pool_bytes"));
  }
  const auto transport = parts_.transport.lock();
  const auto spot = BATON_TRY(find_spot(*transport, bytes, caller));
  if (!spot) return StorageRef();
  auto block = BATON_TRY(transport->ledger().enter(
      spot->arena->slab, spot->offset, bytes,
      [pool = shared_from_this(), at = *spot](Fate fate) { pool->on_unused(at, fate); }));
  return BlockStorage::open<Own>(std::move(block), shared_from_this(), *spot);
}

/// From the cheapest way to the dearest.
Result<std::optional<SlabPool::Spot>> SlabPool::find_spot(Transport& transport, std::uint64_t bytes,
                                                          Caller caller) {
  if (const auto spot = take(bytes, false)) return spot;
  std::unique_lock lock(growing_);
  transport.ledger().read_journals();
  BATON_CRASH_POINT(allocate_collected);
  if (const auto spot = take(bytes, false)) return spot;

  const auto is_full = [](const Result<Spot>& spot) {
    return spot.is_err() && spot.error().kind() == ErrorKind::exhausted;
  };
  auto grown = grow(transport, bytes, true);
  if (is_full(grown)) grown = grow(transport, bytes, false);
  if (const auto spot = is_full(grown) ? take(bytes, true) : std::nullopt) return spot;
  if (is_full(grown) && retire_empty_slabs()) {
    grown = grow(transport, bytes, false);
    if (is_full(grown) && caller == Caller::sender) return std::nullopt;
    // The memory is the driver's again once this process and every holder have unmapped it, which
    // no event announces.
    for (const auto give_up = Clock::now() + kUnmapping;
         is_full(grown) && Clock::now() < give_up;) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      lock.lock();
      grown = grow(transport, bytes, false);
    }
  }
  if (is_full(grown) && stats().active.current != 0) return std::nullopt;
  return BATON_TRY(std::move(grown));
}

std::optional<SlabPool::Spot> SlabPool::take(std::uint64_t bytes, bool from_any) {
  const std::scoped_lock lock(mutex_);
  for (auto arena = arenas_.begin(); arena != arenas_.end(); ++arena) {
    const bool suits =
        arena->fate == Fate::freed && arena->is_for_small == (bytes <= kLargestSmall);
    if (!suits && !from_any) continue;
    if (const auto offset = arena->free.allocate(extent_for(bytes))) {
      return occupy(arena, *offset, bytes);
    }
  }
  return std::nullopt;
}

Result<SlabPool::Spot> SlabPool::grow(Transport& transport, std::uint64_t bytes, bool generously) {
  const bool is_for_small = bytes <= kLargestSmall;
  std::unique_lock lock(mutex_);
  std::uint64_t of_its_sort = 0;
  for (const Arena& arena : arenas_) {
    if (arena.is_for_small == is_for_small) of_its_sort += arena.slab->size();
  }
  const auto wanted = generously ? generous_size(is_for_small, of_its_sort) : 0;
  const auto size = round_up(std::max(wanted, extent_for(bytes)), parts_.granularity);
  if (stats_.reserved.current + size > parts_.budget) {
    return Error(ErrorKind::exhausted, "the pool is full");
  }
  lock.unlock();

  auto arena = BATON_TRY(make_arena(transport, size));
  arena.is_for_small = is_for_small;
  const auto offset = *arena.free.allocate(extent_for(bytes));
  lock.lock();
  add(stats_.reserved, size);
  return occupy(arenas_.insert(arenas_.end(), std::move(arena)), offset, bytes);
}

Result<SlabPool::Arena> SlabPool::make_arena(Transport& transport, std::uint64_t size) const {
  const Gpu& gpu = parts_.gpu;
  SlabTicket ticket{.kind = kind(), .gpu = gpu.uuid};
  std::shared_ptr<Segment> segment;
  Fd memory;
  if (kind() == SlabKind::pinned) {
    memory = BATON_TRY(create_shared_memory("baton-pinned", size));
  } else if (kind() == SlabKind::virtual_memory) {
    auto made = BATON_TRY(VirtualSegment::create(gpu, size));
    DescriptorTable table;
    memory = Fd(table, BATON_TRY(made->export_descriptor()));
    segment = std::move(made);
  } else {
    segment = BATON_TRY(ClassicSegment::create(gpu, size));
  }
  if (kind() == SlabKind::classic) {
    ticket.classic = BATON_TRY(ClassicTicket::of(gpu, segment->data()));
  }

  auto slab = BATON_TRY(transport.add_slab(size, ticket.to_bytes(), std::move(memory)));
  BATON_CRASH_POINT(slab_added);
  auto& view = slab->view<SlabView>();
  if (segment) view.adopt(segment, gpu.device);
  const auto mapped = view.map();
  if (auto pinned = mapped.is_ok() ? view.pin(gpu.device) : mapped.error(); pinned.is_err()) {
    transport.retire_slab(slab->id());
    return std::move(pinned).error();
  }
  return Arena{.slab = std::move(slab), .segment = std::move(segment), .free = Allocator(0, size)};
}

SlabPool::Spot SlabPool::occupy(Arenas::iterator arena, std::uint64_t offset, std::uint64_t bytes) {
  const auto size = extent_for(bytes);
  arena->extents.emplace(offset, Extent{.size = size, .requested = bytes});
  ++arena->live;
  add(stats_.allocated, size);
  add(stats_.active, size);
  add(stats_.requested, bytes);
  return {arena, offset};
}

void SlabPool::on_dropped(Spot spot) {
  const std::scoped_lock lock(mutex_);
  Extent& extent = spot.arena->extents.at(spot.offset);
  extent.state = BlockState::active;
  stats_.allocated.current -= extent.size;
}

void SlabPool::on_unused(Spot spot, Fate fate) {
  const std::scoped_lock lock(mutex_);
  Arena& arena = *spot.arena;
  Extent& extent = arena.extents.at(spot.offset);
  if (extent.state == BlockState::allocated) stats_.allocated.current -= extent.size;
  stats_.active.current -= extent.size;
  stats_.requested.current -= extent.requested;
  if (fate == Fate::freed) {
    arena.free.free(spot.offset, extent.size);
    arena.extents.erase(spot.offset);
  } else {
    extent = {.size = extent.size, .state = BlockState::retired};
  }
  arena.fate = std::max(arena.fate, fate);
  if (--arena.live == 0 && (closed_ || arena.fate != Fate::freed)) retire(spot.arena);
}

void SlabPool::retire(Arenas::iterator arena) {
  if (arena->fate != Fate::abandoned) {
    if (const auto transport = parts_.transport.lock()) transport->retire_slab(arena->slab->id());
  } else if (kind() == SlabKind::classic) {
    keep_for_good(arena->segment);  // Freeing it while another process has it open is undefined.
  }
  stats_.reserved.current -= arena->slab->size();
  arena->segment.reset();  // Leaves it to the slab's view, which ends it on the completion thread.
  arenas_.erase(arena);
}

bool SlabPool::retire_empty_slabs() {
  const std::scoped_lock lock(mutex_);
  const auto before = arenas_.size();
  for (auto next = arenas_.begin(); next != arenas_.end();) {
    if (const auto arena = next++; arena->live == 0) retire(arena);
  }
  return arenas_.size() != before;
}

void SlabPool::empty_cache() {
  if (retire_empty_slabs()) await_chores();
}

void SlabPool::close() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
  }
  empty_cache();
}

gpu::PoolStats SlabPool::stats() {
  const std::scoped_lock lock(mutex_);
  stats_.budget_bytes = parts_.budget;
  return stats_;
}

void SlabPool::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  for (auto* count : {&stats_.allocated, &stats_.active, &stats_.requested, &stats_.reserved}) {
    count->peak = count->current;
  }
}

std::vector<gpu::SlabSnapshot> SlabPool::snapshot() {
  std::vector<gpu::SlabSnapshot> slabs;
  const std::scoped_lock lock(mutex_);
  for (const Arena& arena : arenas_) {
    auto& blocks = slabs.emplace_back(gpu::SlabSnapshot{.bytes = arena.slab->size()}).blocks;
    std::uint64_t end = 0;
    const auto free_up_to = [&](std::uint64_t offset) {
      if (offset > end) blocks.push_back({.offset = end, .bytes = offset - end});
    };
    for (const auto& [offset, extent] : arena.extents) {
      free_up_to(offset);
      blocks.push_back({offset, extent.size, extent.requested, extent.state});
      end = offset + extent.size;
    }
    free_up_to(arena.slab->size());
  }
  return slabs;
}

}  // namespace baton::detail
