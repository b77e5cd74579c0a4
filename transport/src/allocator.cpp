#include "transport/src/allocator.hpp"

#include <algorithm>
#include <iterator>

#include "baton/detail/storage.hpp"
#include "transport/src/shared_memory.hpp"

namespace baton::detail {
namespace {

/// Coarse sizes make it likelier that a freed extent suits the next request.
constexpr std::uint64_t kCoarseUnit = 4096;

/// Until this much lies in extents of other sizes, growing is cheaper than merging them: a program
/// with a few sizes then settles into reuse alone.
constexpr std::uint64_t kUnmergedBytes = std::uint64_t{1} << 20;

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

std::optional<std::uint64_t> Allocator::reuse(std::uint64_t size) {
  const auto found = recent_.find(size);
  if (found == recent_.end() || found->second.empty()) return std::nullopt;
  const auto offset = found->second.back();
  found->second.pop_back();
  recent_bytes_ -= size;
  upcoming_ = found->second.empty() ? 0 : found->second.back();
  return offset;
}

std::optional<std::uint64_t> Allocator::allocate(std::uint64_t size) {
  if (const auto offset = reuse(size)) return offset;
  if (const auto offset = best_fit(size)) return offset;
  if (recent_bytes_ < kUnmergedBytes) {
    if (const auto offset = grow(size)) return offset;
  }
  merge_recent();
  if (const auto offset = best_fit(size)) return offset;
  return grow(size);
}

void Allocator::free(std::uint64_t offset, std::uint64_t size) {
  recent_[size].push_back(offset);
  recent_bytes_ += size;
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

void Allocator::merge_recent() {
  for (const auto& [size, offsets] : recent_) {
    for (const auto offset : offsets) add_gap(offset, size);
  }
  recent_.clear();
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
