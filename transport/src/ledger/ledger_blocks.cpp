// The part of the ledger that hands out blocks and takes them back.

#include <fmt/core.h>

#include <algorithm>

#include "transport/src/ledger/transport.hpp"
#include "transport/src/os/crash_point.hpp"
#include "transport/src/os/processor.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

/// Reading a journal takes its cache line away from the holder, so small blocks are collected in
/// batches: after this many bytes have been handed out, counting each block as at least the second.
/// A larger batch would show in the p99 of a round trip.
constexpr std::uint64_t kCollectAfterBytes = std::uint64_t{128} << 10;
constexpr std::uint64_t kLeastCharge = kCollectAfterBytes / 16;

[[gnu::cold, gnu::noinline]] Error never_fits(std::uint64_t bytes, std::uint64_t capacity) {
  return {ErrorKind::exhausted,
          fmt::format("{} ({} bytes) can never fit in a pool of {} ({} bytes): raise pool_bytes in "
                      "the node's options",
                      format_bytes(bytes), bytes, format_bytes(capacity), capacity)};
}

}  // namespace

Ledger::Ledger(Transport& transport, std::uint64_t reserve, std::uint64_t budget, OpenClaim claim)
    : transport_(transport),
      reserve_(PoolMemory::kFirstBlock, reserve),
      budget_(PoolMemory::kFirstBlock + reserve, budget),
      open_claim_(std::move(claim)) {}

Ledger::RoomWanted::RoomWanted(Ledger& ledger) : ledger_(ledger) {
  const std::scoped_lock lock(ledger_.mutex_);
  ++ledger_.room_wanted_;
}

Ledger::RoomWanted::~RoomWanted() {
  const std::scoped_lock lock(ledger_.mutex_);
  --ledger_.room_wanted_;
}

[[gnu::flatten]] Result<StorageRef> Ledger::try_allocate(std::uint64_t bytes, Region region) {
  Allocator& allocator = region == Region::budget ? budget_ : reserve_;
  if (bytes > allocator.capacity()) return never_fits(bytes, allocator.capacity());
  const auto size = Allocator::extent_size(bytes);

  BATON_CRASH_POINT(allocate_before);
  std::unique_lock lock(mutex_);
  if (closed_) return shut_down();
  const auto resident = allocator.resident_bytes();
  const auto offset = find_room(allocator, size);
  if (!offset) return StorageRef();
  if (allocator.resident_bytes() >= resident + Prefaulter::kLeastBytes) [[unlikely]] {
    prefaulter_.watch(transport_.self()->pool().fd(), {*offset, *offset + size});
  }
  auto address = transport_.self()->pool().address(*offset, bytes);
  if (address.is_err()) {
    allocator.free(*offset, size);
    return address.error();
  }
  // The last reader of the next block still has its first line, which its next user is to write.
  if (allocator.upcoming() != 0) prefetch_to_write(*address - *offset + allocator.upcoming());
  Block& block = new_block();
  block.place(block.id(), *offset, *address, bytes);
  block.set_exclusive(true);
  ++usage_.blocks;
  usage_.bytes += size;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.bytes);
  note_activity();
  BATON_CRASH_POINT(allocate_after);
  auto held = hold(block);
  if (punching_.overlaps(block.range())) [[unlikely]] {
    const auto punches = punches_.load();
    lock.unlock();
    punches_.wait(punches);
  }
  return held;
}

std::optional<std::uint64_t> Ledger::find_room(Allocator& allocator, std::uint64_t size) {
  uncollected_bytes_ += std::max(size, kLeastCharge);
  if (const auto offset = allocator.reuse(size)) return offset;
  if (uncollected_bytes_ < kCollectAfterBytes) {
    if (const auto offset = allocator.allocate(size)) return offset;
  }
  collect();
  BATON_CRASH_POINT(allocate_collected);
  return allocator.allocate(size);
}

Result<StorageRef> Ledger::enter(std::shared_ptr<Slab> slab, std::uint64_t offset,
                                 std::uint64_t size, Lease lease) {
  BATON_CRASH_POINT(allocate_before);
  const std::scoped_lock lock(mutex_);
  if (closed_) {
    lease(Fate::freed);
    return shut_down();
  }
  Block& block = new_block();
  block.place(block.id(), offset, nullptr, size);
  block.slab_ = std::move(slab);
  block.lease_ = std::move(lease);
  block.fate_ = Fate::freed;
  block.set_exclusive(!block.is_token());
  usage_.blocks += block.is_token() ? 0 : 1;
  BATON_CRASH_POINT(allocate_after);
  return hold(block);
}

void Ledger::keep_until_freed(const StorageRef& block, std::shared_ptr<void> object) {
  const std::scoped_lock lock(mutex_);
  blocks_[Lendable::from(*block).id()].kept_ = std::move(object);
}

StorageRef Ledger::make_token(std::uint64_t tag) {
  const std::scoped_lock lock(mutex_);
  Block& block = new_block();
  block.place(block.id(), 0, nullptr, 0);
  block.set_exclusive(false);
  block.tag_ = tag;
  return hold(block);
}

StorageRef Ledger::find_token(BlockId id, std::uint64_t tag) {
  const std::scoped_lock lock(mutex_);
  Block* block = live_block(id);
  if (block == nullptr || block->tag_ != tag) return {};
  auto handle = block->try_hold();
  return handle ? std::move(handle) : hold(*block);
}

bool Ledger::is_lent(BlockId id) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) collect();
  const Block* block = live_block(id);
  return block != nullptr && std::ranges::any_of(block->counts_, [&](const Block::Count& count) {
           return count.account->holder != transport_.self();
         });
}

std::vector<Ledger::ReleasedToken> Ledger::forget_dead_holder(NodeId holder) {
  const std::scoped_lock lock(mutex_);
  collect();
  std::vector<ReleasedToken> tokens;
  for (auto& [id, lost] : lost_holders_.forget(holder)) {
    if (const Block* block = live_block(id)) tokens.push_back({block->tag_, {std::move(lost)}});
  }
  return tokens;
}

Ledger::TokenHolders Ledger::holders_of_token(BlockId id, std::uint64_t tag) {
  const std::scoped_lock lock(mutex_);
  collect();
  const Block* block = live_block(id);
  if (block == nullptr || block->tag_ != tag) return {};
  const auto is_running = [&](const Block::Count& count) {
    const auto& holder = count.account->holder;
    return count.loans > 0 && holder && holder != transport_.self() && !holder->has_ended();
  };
  return {std::ranges::any_of(block->counts_, is_running), lost_holders_.take(id)};
}

[[gnu::noinline]] Ledger::Block& Ledger::add_block() {
  return *by_id_.emplace_back(&blocks_.emplace_back(*this, static_cast<BlockId>(blocks_.size())));
}

Ledger::Block& Ledger::new_block() {
  if (free_blocks_.empty()) [[unlikely]] {
    return add_block();
  }
  Block& block = *free_blocks_.back();
  free_blocks_.pop_back();
  return block;
}

Ledger::Block* Ledger::live_block(BlockId id) {
  return id < by_id_.size() && by_id_[id]->is_live() ? by_id_[id] : nullptr;
}

StorageRef Ledger::hold(Block& block) {
  if (block.holds_++ == 0 && held_blocks_++ == 0) kept_ = transport_.shared_from_this();
  return StorageRef(block);
}

void Ledger::free_if_unused(Block& block) {
  if (block.is_live()) return;
  block.kept_.reset();
  if (block.is_token() || block.lease_ || closed_) return free_unpooled(block);
  free_blocks_.push_back(&block);
  const auto size = Allocator::extent_size(block.size());
  (budget_.contains(block.offset()) ? budget_ : reserve_).free(block.offset(), size);
  --usage_.blocks;
  usage_.bytes -= size;
  note_activity();
  room_.notify(transport_.futex());
}

/// For one that gives the allocators nothing back.
[[gnu::noinline]] void Ledger::free_unpooled(Block& block) {
  if (block.lease_) return end_lease(block);
  if (closed_) return;
  free_blocks_.push_back(&block);
  if (news_.released_tokens.empty()) transport_.epoll().wake();
  news_.released_tokens.push_back({std::exchange(block.tag_, 0), lost_holders_.take(block.id())});
}

void Ledger::end_lease(Block& block) {
  block.slab_.reset();
  std::exchange(block.lease_, {})(block.fate_);
  if (block.fate_ == Fate::abandoned) return;
  free_blocks_.push_back(&block);
  usage_.blocks -= block.is_token() ? 0 : 1;
  room_.notify(transport_.futex());
}

Ledger::Usage Ledger::usage() {
  const std::scoped_lock lock(mutex_);
  collect();
  usage_.accounts = accounts_.size();
  return usage_;
}

const std::shared_ptr<Peer>& Ledger::Block::owner() const noexcept {
  return ledger_.transport_.self();
}

std::shared_ptr<Pool> Ledger::Block::pool() const { return ledger_.transport_.pool_for_copies(); }

[[gnu::flatten]] bool Ledger::Block::lend(AccountId account) {
  Ledger& ledger = ledger_;
  const std::scoped_lock lock(ledger.mutex_);
  return ledger.lend(*this, account);
}

bool Ledger::Block::is_exclusive() noexcept {
  if (Lendable::is_exclusive()) return true;
  if (inherited() || is_token()) return false;
  Ledger& ledger = ledger_;
  const std::scoped_lock lock(ledger.mutex_);
  if (ledger.closed_) return false;
  if (!counts_.empty()) ledger.collect();
  const bool exclusive = counts_.empty() && (!slab_ || fate_ == Fate::freed);
  set_exclusive(exclusive);
  return exclusive;
}

[[gnu::flatten]] void Ledger::Block::release() noexcept {
  if (inherited()) return set_own_loan({});
  std::shared_ptr<Transport> last;  // Declared first: it may destroy the lock, and this block.
  Ledger& ledger = ledger_;
  std::unique_lock lock(ledger.mutex_);
  if (is_token() && !counts_.empty()) ledger.collect();  // Its last loan may have ended quietly.
  if (--holds_ != 0) return;
  bool unclaimed = false;
  if (ledger.narrowed_) [[unlikely]] {
    last = ledger.kept_;
    unclaimed = is_in_pool() && last->self()->claim().remove(range());
  }
  if (--ledger.held_blocks_ == 0) last = std::move(ledger.kept_);
  ledger.free_if_unused(*this);
  lock.unlock();
  if (unclaimed) [[unlikely]] {
    last->reclaimer().sweep(last->self());
  }
}

}  // namespace baton::detail
