#include "patterns/src/replay/byte_queue.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "patterns/src/replay/streaming_copy.hpp"

namespace baton::detail::replay {

Result<void> ByteQueue::hold(const Node& node, std::uint64_t begin, std::uint64_t end) {
  if (begin == end) return {};
  if (blocks_.empty()) first_ = begin / block_bytes_;
  for (; first_ * block_bytes_ > begin; --first_) blocks_.push_front(BATON_TRY(store_->take(node)));
  while ((first_ + blocks_.size()) * block_bytes_ < end) {
    blocks_.push_back(BATON_TRY(store_->take(node)));
  }
  return {};
}

void ByteQueue::trim(std::uint64_t begin, std::uint64_t end) {
  if (begin == end) end = 0;
  while (!blocks_.empty() && (first_ + blocks_.size() - 1) * block_bytes_ >= end) {
    store_->give_back(std::move(blocks_.back()));
    blocks_.pop_back();
  }
  for (; !blocks_.empty() && (first_ + 1) * block_bytes_ <= begin; ++first_) {
    store_->give_back(std::move(blocks_.front()));
    blocks_.pop_front();
  }
}

void ByteQueue::for_parts(std::uint64_t place, std::uint64_t size,
                          FunctionRef<void(std::span<std::byte>)> each) const {
  for (const std::uint64_t end = place + size; place < end;) {
    const std::uint64_t offset = place & (block_bytes_ - 1);
    const std::uint64_t run = std::min(end - place, block_bytes_ - offset);
    each({blocks_[(place / block_bytes_) - first_].bytes + offset, run});
    place += run;
  }
}

void ByteQueue::write(std::uint64_t place, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  TensorAccess::storage(blocks_.front().owner)->pool()->count_copy(bytes.size());
  for_parts(place, bytes.size(), [&](std::span<std::byte> part) {
    streaming_copy(bytes.first(part.size()), part.data());
    bytes = bytes.subspan(part.size());
  });
}

void ByteQueue::read(std::uint64_t place, std::span<std::byte> out) const {
  for_parts(place, out.size(), [&](std::span<std::byte> part) {
    std::memcpy(out.data(), part.data(), part.size());
    out = out.subspan(part.size());
  });
}

}  // namespace baton::detail::replay
