#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <span>

namespace baton::detail {

/// Bytes that start on a word and grow at the end. A few take no allocation, and none is cleared.
class ByteBuffer {
 public:
  ByteBuffer() noexcept { data_ = inline_.data(); }  // NOLINT(*-prefer-member-initializer)
  ByteBuffer(ByteBuffer&& other) noexcept { take(other); }
  ByteBuffer& operator=(ByteBuffer&& other) noexcept {
    if (this != &other) {
      deallocate();
      take(other);
    }
    return *this;
  }
  ~ByteBuffer() { deallocate(); }

  [[nodiscard]] std::byte* data() noexcept { return data_; }
  [[nodiscard]] const std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {data_, size_}; }

  /// Adds `count` bytes and says where. Earlier bytes may move.
  std::byte* extend(std::size_t count) {
    if (count > capacity_ - size_) [[unlikely]] {
      grow(size_ + count);
    }
    size_ += count;
    return data_ + size_ - count;
  }
  /// Keeps the first `size` bytes, which it must have.
  void truncate(std::size_t size) noexcept { size_ = size; }
  void clear() noexcept { size_ = 0; }

 private:
  static constexpr std::size_t kInlineBytes = 256;

  void grow(std::size_t wanted);
  void take(ByteBuffer& other) noexcept;
  void deallocate() noexcept {
    if (data_ != inline_.data()) std::free(data_);  // NOLINT(*-no-malloc): see `grow`.
  }

  std::byte* data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = kInlineBytes;
  alignas(8) std::array<std::byte, kInlineBytes> inline_;
};

}  // namespace baton::detail
