#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "baton/detail/layout.hpp"
#include "baton/detail/reader.hpp"
#include "baton/detail/writer.hpp"
#include "serialization/src/wire_access.hpp"

// Cheaper ways to write some values, which payload_format.hpp describes. Every typed read takes
// them for the plain value, so only a reader that wants their speed too has to know them.

namespace baton::detail {

/// Room for `count` numbers that are read as a list of them. Empty after a failure.
std::span<std::byte> write_packed_list(const Writer& writer, Number type, std::size_t count);

/// If so, `Reader::packed` gives its numbers.
inline bool is_packed_list(const Reader& reader) {
  return reader.kind() == WireKind::numbers && WireAccess::cell(reader).rank == Cell::kPackedList;
}

/// A cell for each number of a packed list, good for as long as the reader's table.
Result<std::span<const Cell>> unpack_list(const Reader& reader);

/// The most that the elements of an inline tensor may take.
inline constexpr std::size_t kMaxInlineTensorBytes = 4096;

struct InlineTensor {
  DType dtype;
  Shape shape;
  std::span<const std::byte> elements;  ///< Row by row.
};

/// Each read of it gives a tensor with a copy of the elements, on the heap. It is never shared.
void write_inline_tensor(const Writer& writer, const InlineTensor& tensor, Rights rights);

inline bool is_inline_tensor(const Reader& reader) {
  return reader.kind() == WireKind::tensor && WireAccess::cell(reader).extra() == Cell::kInline;
}

/// Only if `is_inline_tensor`.
Result<InlineTensor> read_inline_tensor(const Reader& reader);

/// Labels of a tensor of bytes that stands for text, or for bytes.
inline constexpr std::string_view kTextLabel = "#text";
inline constexpr std::string_view kBytesLabel = "#bytes";

/// The bytes of the tensor under such a label, good for as long as the reader's table.
Result<std::span<const std::byte>> read_string_in_tensor(const Reader& tensor);

}  // namespace baton::detail
