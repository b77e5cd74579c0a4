#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "baton/detail/attachments.hpp"
#include "baton/detail/layout.hpp"
#include "baton/detail/reader.hpp"
#include "baton/detail/writer.hpp"

// The cells behind writers and readers.

namespace baton::detail {

struct WireAccess {
  static Cell& cell(const Writer& writer) { return writer.cell(); }
  static const Cell& cell(const Reader& reader) { return *reader.cell_; }
  static InTable& table(const Reader& reader) { return *reader.table_; }
  static std::size_t depth(const Writer& writer) { return writer.depth_; }
  static std::size_t offset(const Writer& writer) { return writer.at_; }
  /// One that may outlast the `Items` that `reader` came from. Its errors name no place.
  static Reader detached(const Reader& reader) {
    return {reader.cell_, reader.table_, nullptr, 0, reader.depth_};
  }
  /// Whether it is the whole message, or the last field of a record or a pair that is.
  static bool ends_message(const Reader& reader) {
    const Items* const parent = reader.parent_;
    if (reader.depth_ != 1 || parent == nullptr) return reader.depth_ == 0;
    return reader.index_ + 1 == parent->size() && (parent->size() == 2 || !parent->names().empty());
  }
};

[[gnu::cold]] void fail_as_too_large(OutTable& table);

/// Makes `cell` the writer's value, with room for `bytes` of contents, which the caller fills.
/// Null, with nothing written, if that would pass the message's limit.
inline std::byte* add_contents(const Writer& writer, Cell cell, std::size_t bytes,
                               std::uint32_t extra = 0) {
  ByteBuffer& payload = writer.table().payload;
  const std::size_t at = payload.size();
  if (bytes > kMaxMessageBytes - at) [[unlikely]] {
    fail_as_too_large(writer.table());
    return nullptr;
  }
  const std::size_t padded = padded_to_words(bytes);
  std::byte* const contents = payload.extend(padded);
  if (padded != bytes) std::memset(contents + padded - kWordBytes, 0, kWordBytes);
  cell.word = (at - WireAccess::offset(writer)) | (std::uint64_t{extra} << 32);
  WireAccess::cell(writer) = cell;
  return contents;
}

/// The first `bytes` of the reader's contents, or null: then see `missing_contents`.
inline const std::byte* find_contents(const Reader& reader, std::size_t bytes) {
  const Cell& cell = WireAccess::cell(reader);
  InTable& table = WireAccess::table(reader);
  const auto* const from = reinterpret_cast<const std::byte*>(&cell);
  const std::size_t distance = cell.distance();
  table.readable -= static_cast<std::int64_t>(bytes);
  const bool is_inside = distance >= sizeof(Cell) && distance % kWordBytes == 0 &&
                         distance + bytes <= static_cast<std::size_t>(table.end - from);
  return is_inside && table.readable >= 0 ? from + distance : nullptr;
}

[[gnu::cold]] Error missing_contents(const Reader& reader);

[[gnu::cold]] Error wrong_count(const Reader& reader, std::size_t expected, std::size_t found);

/// Whether the strides follow from the shape. A contiguous layout may have any stride where the
/// extent is 1, by which PyTorch tells its memory formats apart.
bool is_row_major(const Layout& layout);

/// `storage`, which is null without elements, has to outlast the writer's table.
void write_tensor(const Writer& writer, Storage* storage, const Layout& layout, Rights rights);

/// Writes the tensor that `source` holds, with the access that it came with.
Result<void> copy_tensor(const Writer& writer, const Reader& source);

/// What `reader` holds if it is a *label*: a variant whose name begins with '#', which tells a
/// receiver in another language what type to make of the value. A typed read sees through it.
[[gnu::cold]] std::optional<Reader> under_label(const Reader& reader);

/// What the sender of the tensor in `reader` allows.
inline Rights rights_of(const Reader& reader) { return WireAccess::cell(reader).rights; }

}  // namespace baton::detail
