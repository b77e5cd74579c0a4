#include "baton/detail/byte_buffer.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace baton::detail {

[[gnu::noinline]] void ByteBuffer::grow(std::size_t wanted) {
  const std::size_t capacity = std::max(wanted, 2 * capacity_);
  const bool was_inline = data_ == inline_.data();
  // `realloc` moves a large block's pages, where a vector would copy them.
  // NOLINTNEXTLINE(cppcoreguidelines-no-malloc)
  auto* const grown = static_cast<std::byte*>(std::realloc(was_inline ? nullptr : data_, capacity));
  if (grown == nullptr) throw std::bad_alloc();
  if (was_inline) std::memcpy(grown, data_, size_);
  data_ = grown;
  capacity_ = capacity;
}

void ByteBuffer::take(ByteBuffer& other) noexcept {
  size_ = std::exchange(other.size_, 0);
  capacity_ = std::exchange(other.capacity_, kInlineBytes);
  data_ = std::exchange(other.data_, other.inline_.data());
  if (data_ != other.inline_.data()) return;
  std::memcpy(inline_.data(), data_, size_);
  data_ = inline_.data();
}

}  // namespace baton::detail
