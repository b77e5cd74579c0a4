#include "transport/src/memory/pool_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace baton::detail {
namespace {

std::uint64_t bitmap_bytes(std::uint64_t end) noexcept {
  return PageSet::words_below(end) * sizeof(PageSet::Word);
}

}  // namespace

std::uint64_t PoolMemory::file_size_for(std::uint64_t end) noexcept {
  return end + (kClaimSlots * bitmap_bytes(end));
}

std::uint64_t PoolMemory::end_for(std::uint64_t file_size) noexcept {
  // Each stretch of blocks comes with one word in every bitmap.
  const auto blocks = PageSet::kPagesPerWord * page_size();
  const auto words = kClaimSlots * sizeof(PageSet::Word);
  const auto rest = file_size % (blocks + words);
  return (file_size / (blocks + words) * blocks) + page_floor(rest - std::min(rest, words));
}

PoolMemory::~PoolMemory() {
  PoolMemory* self = this;
  taking_notes.compare_exchange_strong(self, nullptr);
}

void PoolMemory::note_sigterm() noexcept {
  const PoolMemory* pool = taking_notes;
  if (pool != nullptr && !pool->generation_.inherited()) pool->header_->sigterm = 1;
}

ByteRange PoolMemory::bitmap(std::uint32_t slot) const noexcept {
  const auto bytes = bitmap_bytes(size_);
  return {size_ + (slot * bytes), size_ + ((slot + 1) * bytes)};
}

Result<std::unique_ptr<PoolMemory>> PoolMemory::open(Fd memory) {
  const auto size = end_for(BATON_TRY(sealed_size(memory)));
  if (size < kFirstBlock || size > kMaxSize) {
    return Error(ErrorKind::malformed, fmt::format("a pool cannot have {} bytes", size));
  }
  auto window = BATON_TRY(Mapping::map(memory, std::min(size, 1UL << kFirstWindowBits)));
  return std::make_unique<PoolMemory>(std::move(memory), size, std::move(window));
}

PoolMemory::PoolMemory(Fd memory, std::uint64_t size, Mapping first_window)
    : memory_(std::move(memory)), size_(size), header_(&first_window.at<Header>(0)) {
  windows_[0] = first_window.data();
  mappings_.push_back(std::move(first_window));
}

namespace {

[[gnu::cold, gnu::noinline]] Error no_block(std::uint64_t offset, std::uint64_t size,
                                            std::uint64_t pool_size) {
  return {ErrorKind::malformed,
          fmt::format("{} bytes at {} are no block of a pool of {}", size, offset, pool_size)};
}

}  // namespace

Result<std::byte*> PoolMemory::address(std::uint64_t offset, std::uint64_t size) {
  if (offset < kFirstBlock || offset > size_ || size > size_ - offset || offset % kCacheLine != 0) {
    return no_block(offset, size, size_);
  }
  const std::size_t index = std::bit_width((offset + size - 1) >> kFirstWindowBits);
  std::byte* window = windows_[index];
  if (window == nullptr) window = BATON_TRY(map_window(index));
  return window + offset;
}

[[gnu::noinline]] Result<std::byte*> PoolMemory::map_window(std::size_t index) {
  const std::scoped_lock lock(mutex_);
  if (windows_[index] == nullptr) {
    const auto size = std::min(size_, 1UL << (kFirstWindowBits + index));
    mappings_.push_back(BATON_TRY(Mapping::map(memory_, size)));
    windows_[index] = mappings_.back().data();
  }
  return windows_[index].load();
}

}  // namespace baton::detail
