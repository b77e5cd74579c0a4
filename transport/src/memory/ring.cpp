#include "transport/src/memory/ring.hpp"

#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

/// In place of a size: the next frame is at the start of the ring.
constexpr std::uint64_t kWrap = 1;

/// Space goes back in steps, which keeps `consumed` in the reader's cache. A writer finds the ring
/// full only when more than a step is unread, so it never waits for less.
constexpr std::uint64_t kReleaseStep = Ring::kBytes / 4;
static_assert(kReleaseStep + 2 * (Ring::kMaxFrameBytes + 2 * kCacheLine) < Ring::kBytes);

std::uint64_t& word_at(Ring& ring, std::uint64_t position) noexcept {
  return ring.words[(position % Ring::kBytes) / kWord];
}

std::atomic_ref<std::uint64_t> size_at(Ring& ring, std::uint64_t position) noexcept {
  return std::atomic_ref(word_at(ring, position));
}

std::byte* frame_at(Ring& ring, std::uint64_t position) noexcept {
  return reinterpret_cast<std::byte*>(&word_at(ring, position + kWord));
}

std::uint64_t footprint(std::size_t bytes) noexcept {
  return (kWord + bytes + kCacheLine - 1) & ~(kCacheLine - 1);
}

std::uint64_t until_wrap(std::uint64_t position) noexcept {
  return Ring::kBytes - (position % Ring::kBytes);
}

/// Added to a size on every other lap, so that a stale frame cannot pass for a new one.
std::uint64_t lap_bit(std::uint64_t position) noexcept { return (position / Ring::kBytes) % 2 * 2; }

}  // namespace

std::byte* RingWriter::reserve(std::size_t bytes) noexcept {
  const auto tail = until_wrap(position_);
  start_ = footprint(bytes) <= tail ? position_ : position_ + tail;
  const auto end = start_ + footprint(bytes) + kCacheLine;  // The next size is cleared too.
  if (!has_room(end)) {
    ring_->writer_waiting = 1;
    if (!has_room(end)) return nullptr;
  }
  return frame_at(*ring_, start_);
}

bool RingWriter::has_room(std::uint64_t end) noexcept {
  if (end - consumed_ > Ring::kBytes) consumed_ = ring_->consumed;
  return end - consumed_ <= Ring::kBytes;
}

bool RingWriter::publish(std::size_t bytes) noexcept {
  const auto end = start_ + footprint(bytes);
  // Relaxed: the store of the size below publishes it to the reader's load of that size.
  size_at(*ring_, end).store(0, std::memory_order_relaxed);
  BATON_CRASH_POINT(send_before_publish);
  size_at(*ring_, start_) = bytes | lap_bit(start_);
  if (start_ != position_) size_at(*ring_, position_) = kWrap;
  position_ = end;
  BATON_CRASH_POINT(send_after_publish);
  return ring_->reader_awake == 0 && ring_->reader_awake.exchange(1) == 0;
}

bool RingReader::has_frame() const noexcept {
  // A frame with a tensor has two more lines, which then arrive together with the first.
  __builtin_prefetch(&word_at(*ring_, position_ + kCacheLine));
  __builtin_prefetch(&word_at(*ring_, position_ + (2 * kCacheLine)));
  return size_at(*ring_, position_) != 0;
}

std::span<const std::byte> RingReader::peek() noexcept {
  auto start = position_;
  std::uint64_t bytes = size_at(*ring_, start);
  if (bytes == kWrap) {
    start += until_wrap(start);
    bytes = size_at(*ring_, start);
  }
  bytes ^= lap_bit(start);
  if (bytes % kWord != 0 || bytes > Ring::kMaxFrameBytes || footprint(bytes) > until_wrap(start)) {
    return {};
  }
  next_ = start + footprint(bytes);
  __builtin_prefetch(&word_at(*ring_, next_));
  return {frame_at(*ring_, start), bytes};
}

void RingReader::pop() noexcept { position_ = next_; }

bool RingReader::release() noexcept {
  if (position_ - released_ < kReleaseStep) return false;
  ring_->consumed = released_ = position_;
  BATON_CRASH_POINT(receive_room_made);
  return ring_->writer_waiting != 0 && ring_->writer_waiting.exchange(0) != 0;
}

void RingReader::arm() noexcept {
  if (ring_->reader_awake != 0) ring_->reader_awake = 0;
}

}  // namespace baton::detail
