#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "baton/detail/file.hpp"
#include "baton/dtype.hpp"

// A tensor's elements in a file. Those of 4 and 6 bits have a byte each in memory. A file packs
// them with no gaps, from the lowest bit of each byte up, which is DLPack's order and PyTorch's.
namespace baton::detail::safetensors {

constexpr unsigned bits_in_file(DType dtype) noexcept {
  if (dtype == DType::f4_e2m1) return 4;
  if (dtype == DType::f6_e2m3 || dtype == DType::f6_e3m2) return 6;
  return 8 * static_cast<unsigned>(size_of(dtype));
}

/// What `bytes` of a tensor's memory take in a file, without any part of a byte at the end.
constexpr std::uint64_t bytes_in_file(DType dtype, std::uint64_t bytes) noexcept {
  const unsigned bits = bits_in_file(dtype);
  return bits >= 8 ? bytes : (bytes / 8 * bits) + (bytes % 8 * bits / 8);
}

/// Fills `out` with the elements that start at `position` and end with a whole byte of the file.
Result<void> read_elements(const File& file, std::uint64_t position, DType dtype,
                           std::span<std::byte> out);

/// Writes one tensor's elements in order, in pieces of any length.
class ElementWriter {
 public:
  ElementWriter(const File& file, std::uint64_t position, DType dtype) noexcept
      : file_(&file), position_(position), dtype_(dtype) {}

  /// Fails with `invalid_argument` for an element of 4 or 6 bits that has a higher one set.
  Result<void> append(std::span<const std::byte> elements);

 private:
  Result<void> put(std::span<const std::byte> bytes);

  const File* file_;
  std::uint64_t position_;
  DType dtype_;
  unsigned pending_ = 0;  // The bits that do not yet make a byte.
  unsigned pending_count_ = 0;
};

}  // namespace baton::detail::safetensors
