#include "transport/src/memory/allocator.hpp"

#include <algorithm>
#include <bit>
#include <iterator>

#include "baton/detail/storage.hpp"

namespace baton::detail {
namespace {

/// Coarse sizes make it likelier that a freed extent suits the next request.
constexpr std::uint64_t kCoarseUnit = 4096;

/// Until this much lies in extents of other sizes, growing is cheaper than merging them: a program
/// with a few sizes then settles into reuse alone.
constexpr std::uint64_t kUnmergedBytes = std::uint64_t{1} << 20;

/// A small extent that outlives its neighbours keeps a whole page resident. Extents of like size
/// tend to live equally long, so once that can matter they are cut from runs of their own.
constexpr std::uint64_t kSmallBytes = 4096;
constexpr std::uint64_t kRunBytes = Allocator::kMaxUnalignedBytes;
constexpr std::uint64_t kRunsFromBytes = std::uint64_t{8} << 20;

/// What one call of `take_idle` looks at, and returns, at most.
constexpr std::size_t kExtentsPerStep = 512;
constexpr std::uint64_t kBytesPerStep = std::uint64_t{16} << 20;

/// The lowest offset from `offset` on at which an extent of `size` may start.
std::uint64_t first_start(std::uint64_t offset, std::uint64_t size) noexcept {
  return size > Allocator::kMaxUnalignedBytes ? page_ceil(offset) : offset;
}

/// The largest extent that fits in a gap.
std::uint64_t usable_size(std::uint64_t offset, std::uint64_t size) noexcept {
  if (size <= Allocator::kMaxUnalignedBytes) return size;
  const auto end = std::max(page_floor(offset + size), page_ceil(offset));
  return std::max(end - page_ceil(offset), Allocator::kMaxUnalignedBytes);
}

}  // namespace

std::uint64_t Allocator::extent_size(std::uint64_t bytes) noexcept {
  if (bytes > kMaxUnalignedBytes) return page_ceil(bytes);
  const std::uint64_t unit = bytes < 4 * kCoarseUnit ? Pool::kAlignment : kCoarseUnit;
  return (bytes + unit - 1) & ~(unit - 1);
}

Allocator::Recent& Allocator::recent_of(std::uint64_t size) {
  if (size != last_size_) [[unlikely]] {
    look_up_recent(size);
  }
  return *last_recent_;
}

[[gnu::noinline]] void Allocator::look_up_recent(std::uint64_t size) {
  // Those that were only asked for must not pile up.
  if (last_size_ != 0 && last_recent_->offsets.capacity() == 0) recent_.erase(last_size_);
  last_size_ = 0;
  last_recent_ = &recent_[size];
  last_size_ = size;
}

std::optional<std::uint64_t> Allocator::reuse(std::uint64_t size) {
  auto& [offsets, idle] = recent_of(size);
  if (offsets.empty()) return std::nullopt;
  const auto offset = offsets.back();
  offsets.pop_back();
  idle = std::min(idle, offsets.size());
  recent_bytes_ -= size;
  upcoming_ = offsets.empty() ? 0 : offsets.back();
  return offset;
}

[[gnu::noinline]] std::optional<std::uint64_t> Allocator::allocate(std::uint64_t size) {
  if (const auto offset = reuse(size)) return offset;
  std::optional<std::uint64_t> offset;
  if (size < kSmallBytes && top_ - begin_ >= kRunsFromBytes) offset = allocate_small(size);
  if (!offset) offset = find_space(size);
  if (!offset) {
    for (ByteRange& run : runs_) end_run(run);
    offset = find_space(size);
  }
  if (offset) resident_.insert({*offset, *offset + size});
  return offset;
}

void Allocator::free(std::uint64_t offset, std::uint64_t size) {
  recent_of(size).offsets.push_back(offset);
  recent_bytes_ += size;
}

std::optional<std::vector<ByteRange>> Allocator::take_idle() {
  std::vector<ByteRange> found;
  if (merge_idle()) return found;
  if (searched_ >= end_) return std::nullopt;
  std::uint64_t bytes = 0;
  for (std::size_t step = 0; step < kExtentsPerStep && searched_ < end_; ++step) {
    auto gap = gaps_.upper_bound(searched_);
    if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second > searched_) --gap;
    ByteRange space{top_, end_};
    if (gap != gaps_.end()) space = {gap->first, gap->first + gap->second};
    auto idle = unused_.first_run({std::max(space.begin, searched_), space.end});
    if (idle.empty()) {
      searched_ = space.end;
      continue;
    }
    searched_ = idle.end = std::min(idle.end, idle.begin + kBytesPerStep - bytes);
    resident_.erase(idle);
    found.push_back(idle);
    bytes += idle.size();
    if (bytes == kBytesPerStep) break;
  }
  return found;
}

void Allocator::begin_period() {
  for (auto& [size, recent] : recent_) recent.idle = recent.offsets.size();
  unused_ = resident_;
  searched_ = 0;
}

/// Nothing if a gap between other extents will do, or there is no space for a run.
std::optional<std::uint64_t> Allocator::allocate_small(std::uint64_t size) {
  const auto fit = sizes_.lower_bound({size, 0});
  if (fit != sizes_.end() && fit->first < kRunBytes) return std::nullopt;
  ByteRange& run = runs_.at(std::bit_width(size / Pool::kAlignment));
  if (run.size() < size) {
    end_run(run);
    const auto offset = find_space(kRunBytes);
    if (!offset) return std::nullopt;
    run = {*offset, *offset + kRunBytes};
  }
  return std::exchange(run.begin, run.begin + size);
}

void Allocator::end_run(ByteRange& run) {
  if (!run.empty()) add_gap(run.begin, run.size());
  run = {};
}

std::optional<std::uint64_t> Allocator::find_space(std::uint64_t size) {
  if (const auto offset = best_fit(size)) return offset;
  if (recent_bytes_ < kUnmergedBytes) {
    if (const auto offset = grow(size)) return offset;
  }
  merge_recent();
  if (const auto offset = best_fit(size)) return offset;
  return grow(size);
}

std::optional<std::uint64_t> Allocator::best_fit(std::uint64_t size) {
  const auto fit = sizes_.lower_bound({size, 0});
  if (fit == sizes_.end()) return std::nullopt;
  const auto gap = gaps_.find(fit->second);
  const auto [begin, length] = *gap;
  const auto offset = first_start(begin, size);
  remove_gap(gap);
  if (offset != begin) add_gap(begin, offset - begin);
  if (offset + size != begin + length) add_gap(offset + size, begin + length - offset - size);
  return offset;
}

std::optional<std::uint64_t> Allocator::grow(std::uint64_t size) {
  const auto offset = first_start(top_, size);
  if (offset > end_ || size > end_ - offset) return std::nullopt;
  const auto skipped = std::exchange(top_, offset + size);
  if (skipped != offset) add_gap(skipped, offset - skipped);
  return offset;
}

/// Merges some of the freed extents that are idle. False if there were none.
bool Allocator::merge_idle() {
  auto left = kExtentsPerStep;
  for (auto& [size, recent] : recent_) {
    const auto count = std::min(left, recent.idle);
    const auto last = recent.offsets.begin() + static_cast<std::ptrdiff_t>(recent.idle);
    const auto first = last - static_cast<std::ptrdiff_t>(count);
    for (const auto offset : std::span(first, last)) add_gap(offset, size);
    recent.offsets.erase(first, last);
    recent.idle -= count;
    recent_bytes_ -= count * size;
    left -= count;
  }
  return left != kExtentsPerStep;
}

void Allocator::merge_recent() {
  for (const auto& [size, recent] : recent_) {
    for (std::size_t index = 0; const auto offset : recent.offsets) {
      add_gap(offset, size);
      if (index++ >= recent.idle) unused_.erase({offset, offset + size});
    }
  }
  recent_.clear();
  last_size_ = 0;
  recent_bytes_ = 0;
}

void Allocator::add_gap(std::uint64_t offset, std::uint64_t size) {
  if (const auto after = gaps_.find(offset + size); after != gaps_.end()) {
    size += after->second;
    remove_gap(after);
  }
  if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
    if (const auto before = std::prev(after); before->first + before->second == offset) {
      offset = before->first;
      size += before->second;
      remove_gap(before);
    }
  }
  if (offset + size == top_) {
    top_ = offset;
    return;
  }
  gaps_.emplace(offset, size);
  sizes_.emplace(usable_size(offset, size), offset);
}

void Allocator::remove_gap(Gaps::iterator gap) {
  sizes_.erase({usable_size(gap->first, gap->second), gap->first});
  gaps_.erase(gap);
}

}  // namespace baton::detail
