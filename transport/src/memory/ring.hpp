#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {

/// One direction of a link, as it lies in shared memory. Each frame starts on a cache line with a
/// word that gives its size, which the writer stores last and the reader polls: a frame is there
/// whole or not at all, and a small one costs no more cache lines than it fills.
struct Ring {
  static constexpr std::size_t kBytes = std::size_t{128} << 10;
  /// A larger frame travels in a block instead.
  static constexpr std::size_t kMaxFrameBytes = std::size_t{16} << 10;
  static constexpr std::size_t kMaxFrames = kBytes / kCacheLine;

  alignas(kCacheLine) std::atomic<std::uint64_t> consumed;
  alignas(kCacheLine) std::atomic<std::uint32_t> reader_awake;
  std::atomic<std::uint32_t> writer_waiting;
  alignas(kCacheLine) std::array<std::uint64_t, kBytes / sizeof(std::uint64_t)> words;
};

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(&ring) {}

  /// Where to write a frame of `bytes` (whole words, at most `kMaxFrameBytes`). Null when the ring
  /// is full, and the reader will then say when it has made room.
  [[nodiscard]] std::byte* reserve(std::size_t bytes) noexcept;

  /// Publishes the frame last reserved. True when the reader has to be woken, which is the case
  /// only once each time that it arms the ring.
  [[nodiscard]] bool publish(std::size_t bytes) noexcept;

 private:
  [[nodiscard]] bool has_room(std::uint64_t end) noexcept;

  Ring* ring_;
  std::uint64_t position_ = 0;
  std::uint64_t start_ = 0;     // Of the reserved frame: past `position_` if it has to wrap.
  std::uint64_t consumed_ = 0;  // As last seen.
};

/// It trusts nothing that it reads.
class RingReader {
 public:
  explicit RingReader(Ring& ring) : ring_(&ring) {}

  [[nodiscard]] bool has_frame() const noexcept;

  /// The next frame, once `has_frame`. The writer can still change it, so copy it before checking
  /// it. Empty when the ring holds garbage.
  [[nodiscard]] std::span<const std::byte> peek() noexcept;
  void pop() noexcept;

  /// Gives back the space of what was popped. True when the writer has asked to be told.
  [[nodiscard]] bool release() noexcept;

  /// Asks to be woken for the next frame. Check `has_frame` afterwards.
  void arm() noexcept;

 private:
  Ring* ring_;
  std::uint64_t position_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t released_ = 0;
};

}  // namespace baton::detail
