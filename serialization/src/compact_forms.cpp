#include "serialization/src/compact_forms.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "baton/detail/tensor_codecs.hpp"
#include "serialization/src/numbers.hpp"

namespace baton::detail {
namespace {

/// Counts `bytes` that a compact form stands for. False once those of the message are too many, so
/// that a small one cannot pass for one that no sender could have written plainly.
bool may_expand(const Reader& reader, std::size_t bytes) {
  std::size_t& expanded = WireAccess::table(reader).expanded_bytes;
  expanded += bytes;
  return expanded <= 4 * kMaxMessageBytes;
}

Error claims_too_much(const Reader& reader) {
  return reader.error(ErrorKind::malformed, "the message stands for more than it may hold");
}

Cell cell_of(bool number) { return {.kind = WireKind::boolean, .word = number ? 1U : 0U}; }
Cell cell_of(std::uint64_t number) { return {.kind = WireKind::unsigned_integer, .word = number}; }
Cell cell_of(std::int64_t number) {
  return {.kind = WireKind::integer, .word = std::bit_cast<std::uint64_t>(number)};
}
Cell cell_of(double number) {
  return {.kind = WireKind::real, .word = std::bit_cast<std::uint64_t>(number)};
}

}  // namespace

std::span<std::byte> write_packed_list(const Writer& writer, Number type, std::size_t count) {
  const auto room = writer.numbers(type, count);
  if (room.data() != nullptr) WireAccess::cell(writer).rank = Cell::kPackedList;
  return room;
}

Result<std::span<const Cell>> unpack_list(const Reader& reader) {
  const auto numbers = BATON_TRY(reader.packed());
  const std::size_t count = numbers.bytes.size() / size_of(numbers.type);
  if (!may_expand(reader, count * sizeof(Cell))) return claims_too_much(reader);
  auto& cells = WireAccess::table(reader).unpacked_lists.emplace_front();
  cells.reserve(count);
  with_type(numbers.type, [&]<class T>(T /*type*/) {
    for (std::size_t i = 0; i < count; ++i) {
      cells.push_back(cell_of(load_widened<T>(numbers.bytes, i)));
    }
  });
  return std::span<const Cell>(cells);
}

void write_inline_tensor(const Writer& writer, const InlineTensor& tensor, Rights rights) {
  const std::size_t rank = tensor.shape.size();
  const Cell cell{.kind = WireKind::tensor,
                  .type = static_cast<std::uint8_t>(tensor.dtype),
                  .rights = rights,
                  .rank = static_cast<std::uint8_t>(rank),
                  .size = static_cast<std::uint32_t>(tensor.elements.size())};
  auto* const dims = reinterpret_cast<std::int64_t*>(
      add_contents(writer, cell, (rank * kWordBytes) + tensor.elements.size(), Cell::kInline));
  if (dims == nullptr) return;
  std::ranges::copy(tensor.shape, dims);
  std::memcpy(dims + rank, tensor.elements.data(), tensor.elements.size());
}

Result<InlineTensor> read_inline_tensor(const Reader& reader) {
  const Cell& cell = WireAccess::cell(reader);
  const std::size_t dims_bytes = cell.rank * kWordBytes;
  const std::byte* const contents = find_contents(reader, dims_bytes + cell.size);
  if (contents == nullptr) return missing_contents(reader);
  const InlineTensor tensor{static_cast<DType>(cell.type),
                            std::span(reinterpret_cast<const std::int64_t*>(contents), cell.rank),
                            {contents + dims_bytes, cell.size}};
  const auto layout = Layout::contiguous(tensor.dtype, tensor.shape);
  if (layout.is_err()) return reader.error(ErrorKind::malformed, layout.error().message());
  if (layout->nbytes() != cell.size || cell.size == 0 || cell.size > kMaxInlineTensorBytes ||
      cell.rights >= Rights::shared) {
    return reader.error(ErrorKind::malformed, "the tensor's elements are not what it describes");
  }
  return tensor;
}

Result<std::span<const std::byte>> read_string_in_tensor(const Reader& tensor) {
  if (tensor.kind() != WireKind::tensor || is_inline_tensor(tensor)) {
    return tensor.error(ErrorKind::malformed, "long text or bytes lie in no storage");
  }
  const Tensor held = BATON_TRY(Codec<Tensor>::read(tensor));
  const auto bytes = held.bytes();
  if (bytes.is_err()) return tensor.error(ErrorKind::malformed, bytes.error().message());
  if (!may_expand(tensor, bytes->size())) return claims_too_much(tensor);
  return *bytes;
}

}  // namespace baton::detail
