#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "actors/src/streams/stream_messages.hpp"

namespace baton::detail {

/// Says whether a generator may run further ahead, by the number and the size of its unread items.
/// One item may always be unread, however large it is.
class StreamWindow {
 public:
  static constexpr std::uint64_t kMostBytes = 8 << 20;

  explicit StreamWindow(std::uint64_t pool_bytes) noexcept
      : limit_(std::min(kMostBytes, pool_bytes / kShareOfPool)) {}

  void add(std::uint64_t bytes) noexcept {
    bytes_before_.at(sent_++ % kStreamWindow) = bytes_;
    bytes_ += bytes;
  }
  [[nodiscard]] std::uint64_t sent() const noexcept { return sent_; }

  [[nodiscard]] bool has_room(std::uint32_t unread) const noexcept {
    if (unread == 0) return true;
    return unread < kStreamWindow &&
           bytes_ - bytes_before_.at((sent_ - unread) % kStreamWindow) < limit_;
  }

 private:
  static constexpr std::uint64_t kShareOfPool = 32;

  std::uint64_t limit_;
  std::uint64_t sent_ = 0;
  std::uint64_t bytes_ = 0;
  std::array<std::uint64_t, kStreamWindow> bytes_before_{};  // Of each of the latest items.
};

/// The memory that an item takes until it is read.
inline std::uint64_t bytes_held_by(const Encoded& item) noexcept {
  std::uint64_t bytes = item.size();
  for (const StorageRef& storage : item.table().storages) bytes += storage->size();
  return bytes;
}

}  // namespace baton::detail
