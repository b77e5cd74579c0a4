#include "serialization/src/safetensors/elements.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace baton::detail::safetensors {
namespace {

constexpr std::size_t kElementsAtOnce = 1 << 18;

/// Each `kCount` elements fill whole bytes.
template <unsigned kBits, unsigned kCount>
void unpack(const std::byte* packed, std::span<std::byte> out) {
  for (std::size_t start = 0; start < out.size(); start += kCount) {
    unsigned group = 0;
    for (unsigned shift = 0; shift < kBits * kCount; shift += 8) {
      group |= std::to_integer<unsigned>(*packed++) << shift;
    }
    for (unsigned index = 0; index < kCount; ++index) {
      out[start + index] = static_cast<std::byte>((group >> (index * kBits)) % (1U << kBits));
    }
  }
}

}  // namespace

Result<void> read_elements(const File& file, std::uint64_t position, DType dtype,
                           std::span<std::byte> out) {
  const unsigned bits = bits_in_file(dtype);
  if (bits >= 8) return file.read_at(position, out);
  std::vector<std::byte> packed;
  while (!out.empty()) {
    const auto piece = out.first(std::min(out.size(), kElementsAtOnce));
    packed.resize(bytes_in_file(dtype, piece.size()));
    BATON_TRY(file.read_at(position, packed));
    (bits == 4 ? unpack<4, 2> : unpack<6, 4>)(packed.data(), piece);
    position += packed.size();
    out = out.subspan(piece.size());
  }
  return {};
}

Result<void> ElementWriter::append(std::span<const std::byte> elements) {
  const unsigned bits = bits_in_file(dtype_);
  if (bits >= 8) return put(elements);
  std::vector<std::byte> packed;
  for (const std::byte element : elements) {
    const auto value = std::to_integer<unsigned>(element);
    if (value >> bits != 0) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("it has the byte {:#04x}, but an {} takes only the low {} bits",
                               value, to_string(dtype_), bits));
    }
    pending_ |= value << pending_count_;
    pending_count_ += bits;
    if (pending_count_ < 8) continue;
    packed.push_back(static_cast<std::byte>(pending_));
    pending_ >>= 8U;
    pending_count_ -= 8;
    if (packed.size() == kElementsAtOnce) {
      BATON_TRY(put(packed));
      packed.clear();
    }
  }
  return put(packed);
}

Result<void> ElementWriter::put(std::span<const std::byte> bytes) {
  BATON_TRY(file_->write_at(position_, bytes));
  position_ += bytes.size();
  return {};
}

}  // namespace baton::detail::safetensors
