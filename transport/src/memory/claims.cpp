#include "transport/src/memory/claims.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <iterator>
#include <vector>

namespace baton::detail {
namespace {

constexpr ByteRange kOpenByte{0, 1};
constexpr ByteRange kSlotBytes{1, 1 + PoolMemory::kClaimSlots};

struct flock file_lock(short type, ByteRange range) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(range.begin);
  lock.l_len = static_cast<off_t>(range.size());
  return lock;
}

bool try_lock_file(const Fd& file, short type, ByteRange range) {
  auto lock = file_lock(type, range);
  return ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

/// A part of `range` that is locked, or an empty one. Nothing if the system will not say.
std::optional<ByteRange> find_lock(const Fd& file, ByteRange range) {
  auto lock = file_lock(F_WRLCK, range);
  if (::fcntl(file.get(), F_OFD_GETLK, &lock) != 0) return std::nullopt;
  if (lock.l_type == F_UNLCK) return ByteRange{};
  const auto byte = std::max(range.begin, static_cast<std::uint64_t>(lock.l_start));
  return ByteRange{byte, byte + 1};
}

/// Another open file description of the pool's file. A `dup` would share the pool's own.
Result<Fd> reopen(const PoolMemory& pool, int access) {
  const auto path = path_of(pool.fd());
  return Fd::open("claim a pool", [&] { return ::open(path.c_str(), access | O_CLOEXEC); });
}

/// Adds the bitmaps of the slots whose bytes in `range` are locked. False if one cannot be read.
bool read_slots(const PoolMemory& pool, ByteRange range, std::span<PageSet::Word> buffer,
                PageSet& pages) {
  if (range.empty()) return true;
  const auto locked = find_lock(pool.fd(), range);
  if (!locked || locked->empty()) return locked.has_value();
  const auto bitmap = pool.bitmap(static_cast<std::uint32_t>(locked->begin - kSlotBytes.begin));
  // Not through a mapping, which would fill the bitmap's holes.
  const auto bytes = ::pread(pool.fd().get(), buffer.data(), buffer.size_bytes(),
                             static_cast<off_t>(bitmap.begin));
  if (std::cmp_not_equal(bytes, buffer.size_bytes())) return false;
  pages.insert(buffer);
  return read_slots(pool, {range.begin, locked->begin}, buffer, pages) &&
         read_slots(pool, {locked->end, range.end}, buffer, pages);
}

}  // namespace

std::string path_of(const Fd& descriptor) {
  return fmt::format("/proc/thread-self/fd/{}", descriptor.get());
}

LockMapping::~LockMapping() {
  // In a forked child, something else may have come to be at that address.
  if (pages_.empty() || (generation_ && generation_->inherited())) return;
  ::munmap(pages_.data(), pages_.size());
}

Result<LockMapping> LockMapping::map(const Fd& locked, ByteRange range, int protection,
                                     bool inheritable) {
  const auto begin = page_floor(range.begin);
  const auto size = page_ceil(range.end) - begin;
  const DescriptorTable no_fork;
  void* data =
      ::mmap(nullptr, size, protection, MAP_SHARED, locked.get(), static_cast<off_t>(begin));
  if (data == MAP_FAILED) return system_error("map a claim on a pool", errno);
  ::madvise(data, size, MADV_DONTDUMP);
  LockMapping mapping;
  mapping.pages_ = {static_cast<std::byte*>(data), size};
  if (!inheritable) mapping.stop_inheritance();
  return mapping;
}

void LockMapping::stop_inheritance() noexcept {
  if (pages_.empty()) return;
  ::madvise(pages_.data(), pages_.size(), MADV_DONTFORK);
  generation_.emplace();
}

void LockMapping::swap(LockMapping& other) noexcept {
  std::swap(pages_, other.pages_);
  std::swap(generation_, other.generation_);
}

Result<OpenClaim> OpenClaim::for_owner(const PoolMemory& pool) {
  auto claim = BATON_TRY(keep(BATON_TRY(issue(pool)), false));
  // A sandbox that imitates Linux might end the lock with its descriptor.
  const auto locked = find_lock(pool.fd(), kOpenByte);
  if (locked && !locked->empty()) pool.claims().complete = 1;
  return claim;
}

Result<Fd> OpenClaim::issue(const PoolMemory& pool) {
  auto file = reopen(pool, O_RDONLY);
  if (file.is_err() && file.error().kind() == ErrorKind::exhausted) return file;
  if (file.is_err() || !try_lock_file(*file, F_RDLCK, kOpenByte)) {
    pool.claims().complete = 0;
    return Fd();
  }
  ++pool.claims().epoch;
  return file;
}

Result<OpenClaim> OpenClaim::receive(const Fd& issued) {
  BATON_TRY(sealed_size(issued));
  return keep(issued, false);
}

Result<OpenClaim> OpenClaim::for_child(const PoolMemory& pool) {
  return keep(BATON_TRY(issue(pool)), true);
}

Result<OpenClaim> OpenClaim::keep(const Fd& issued, bool inheritable) {
  if (!issued) return OpenClaim();
  return OpenClaim(BATON_TRY(LockMapping::map(issued, kOpenByte, PROT_NONE, inheritable)));
}

Result<void> ExactClaim::add(std::span<const ByteRange> blocks) {
  if (blocks.empty()) return {};
  const std::scoped_lock lock(mutex_);
  if (!slot_) BATON_TRY(take_slot());
  auto& end = pool_.claims().end;
  for (const ByteRange block : blocks) {
    Held& held = blocks_[block.begin];
    held = {.end = std::max(held.end, block.end), .count = held.count + 1};
    mark(block, true);
    for (auto seen = end.load(); seen < block.end && !end.compare_exchange_weak(seen, block.end);) {
    }
  }
  bytes_at_sweep_.reset();
  return {};
}

bool ExactClaim::remove(ByteRange block) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(block.begin);
  if (found == blocks_.end() || --found->second.count != 0) return false;
  // Its neighbours may share its first page and its last.
  ByteRange pages{page_floor(block.begin), page_ceil(found->second.end)};
  const auto next = blocks_.erase(found);
  if (next != blocks_.end()) pages.end = std::min(pages.end, page_floor(next->first));
  if (next != blocks_.begin()) {
    pages.begin = std::max(pages.begin, page_ceil(std::prev(next)->second.end));
  }
  mark(pages, false);
  if (blocks_.empty()) slot_ = {};
  return !pages.empty();
}

std::uint64_t ExactClaim::bytes() {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

bool ExactClaim::has_shrunk() {
  const std::scoped_lock lock(mutex_);
  return !bytes_at_sweep_ || bytes_ + (bytes_ / 8) < *bytes_at_sweep_;
}

void ExactClaim::note_sweep() {
  const std::scoped_lock lock(mutex_);
  bytes_at_sweep_ = bytes_;
}

Result<void> ExactClaim::take_slot() {
  const auto file = BATON_TRY(reopen(pool_, O_RDWR));
  for (std::uint32_t slot = 0; slot < PoolMemory::kClaimSlots; ++slot) {
    const auto byte = kSlotBytes.begin + slot;
    if (!try_lock_file(file, F_WRLCK, {byte, byte + 1})) continue;
    const auto bitmap = pool_.bitmap(slot);
    if (!punch_hole(file, bitmap.begin, bitmap.size())) {  // Its last holder may have been killed.
      return system_error("clear a claim on a pool", errno);
    }
    slot_ = BATON_TRY(LockMapping::map(file, bitmap, PROT_READ | PROT_WRITE));
    bitmap_ = reinterpret_cast<PageSet::Word*>(slot_.pages() + (bitmap.begin % page_size()));
    bytes_ = 0;
    return {};
  }
  return Error(ErrorKind::full, "every slot for a claim on the pool is taken");
}

void ExactClaim::mark(ByteRange range, bool held) noexcept {
  const auto size_of = [](PageSet::Word bits) {
    return static_cast<std::uint64_t>(std::popcount(bits)) * page_size();
  };
  PageSet::for_each_word(range, [&](auto index, PageSet::Word bits) {
    const std::atomic_ref word(bitmap_[index]);
    if (held) {
      bytes_ += size_of(bits & ~word.fetch_or(bits));
    } else {
      bytes_ -= size_of(bits & word.fetch_and(~bits));
    }
  });
}

std::optional<PageSet> claimed_pages(const PoolMemory& pool) {
  const auto& claims = pool.claims();
  const auto epoch = claims.epoch.load();
  const auto open = find_lock(pool.fd(), kOpenByte);
  if (!open || !open->empty() || claims.complete == 0) return std::nullopt;
  std::vector<PageSet::Word> buffer(
      PageSet::words_below(std::min(claims.end.load(), pool.blocks().end)));
  PageSet pages;
  if (!read_slots(pool, kSlotBytes, buffer, pages)) return std::nullopt;
  // A block that was passed on meanwhile may have left a bitmap before that was read.
  if (claims.epoch != epoch || claims.complete == 0) return std::nullopt;
  return pages;
}

void punch_all_but(const PoolMemory& pool, const PageSet& held) {
  // Each gap costs a system call, whether or not it has been punched before.
  if (resident_size(pool.fd()) <= held.bytes() + (held.bytes() / 4)) return;
  const auto end = pool.blocks().end;
  for (auto gap = held.first_gap(pool.blocks()); !gap.empty();
       gap = held.first_gap({gap.end, end})) {
    punch_hole(pool.fd(), gap.begin, gap.size());
  }
}

}  // namespace baton::detail
