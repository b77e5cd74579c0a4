#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

// How a message is encoded. Raise the protocol's version with any change.
//
// A payload is whole little-endian words of 8 bytes, and begins with the `Cell` of its one value.
// What a cell cannot hold itself are its *contents*. They lie later in the payload, start on a
// word, and are padded with zeros. Cells have one size, so a reader reaches any item in one step
// and a writer may fill them in any order. Distances are relative, so a payload can be copied into
// another.
//
//   kind            | size      | contents
//   ----------------+-----------+---------------------------------------------------------------
//   none            |           |
//   boolean to real |           | none: `word` is the value
//   text, bytes     | in bytes  | the bytes, unless `word` can hold them. Text is usually UTF-8.
//   numbers         | in bytes  | the numbers, each a `type`. A bool is one byte.
//   list            | of items  | a cell for each
//   map             | of cells  | keys and values by turns
//   record          | of fields | a cell for each, then `extra` bytes: the record's name and each
//                   |           | field's, each ended by a NUL. One comparison tells a reader
//                   |           | that the sender has the same fields in the same order.
//   alternative     | 1         | its value's cell, then `extra` bytes of name
//   tensor          | an index  | `rank` extents. If `extra` is 0 it is row-major at offset 0. If
//                   |           | it is 1, `rank` strides and the offset follow, in elements.
//   reference       | an index  | none
//
// The indices are into the storages and the refs that travel beside the payload.
//
// Three *compact forms* are read as the plain value is. Python writes them.
//
//   - A list of numbers may be `numbers` whose `rank` is `kPackedList`.
//   - A small tensor whose `extra` is `kInline` has no storage. Its contents are `rank` extents,
//     and then its elements row by row, which take `size` bytes.
//   - Long text or bytes may be a tensor, in an alternative that is named "#text" or "#bytes".

namespace baton::detail {

static_assert(std::endian::native == std::endian::little, "Payloads are little-endian.");

enum class WireKind : std::uint8_t {
  none,
  boolean,
  integer,
  unsigned_integer,
  real,
  text,
  bytes,
  list,
  numbers,
  map,
  record,
  alternative,
  tensor,
  reference,
  unknown,  ///< Any other number.
};

/// What the holders of a tensor may do with it.
enum class Rights : std::uint8_t { frozen = 0, unique = 1, shared = 2 };

/// One value. All zeros is none.
struct alignas(8) Cell {
  /// The `size` of a tensor without elements.
  static constexpr std::uint32_t kNoStorage = 0xffff'ffff;
  static constexpr std::uint8_t kPackedList = 1;
  static constexpr std::uint32_t kInline = 2;

  WireKind kind;
  std::uint8_t type;  ///< A `Number`, or a tensor's `DType`.
  Rights rights;
  std::uint8_t rank;
  std::uint32_t size;
  /// If there are contents: their distance from this cell in bytes, and above that `extra`.
  std::uint64_t word;

  [[nodiscard]] std::uint32_t distance() const noexcept { return static_cast<std::uint32_t>(word); }
  [[nodiscard]] std::uint32_t extra() const noexcept {
    return static_cast<std::uint32_t>(word >> 32);
  }
};
static_assert(sizeof(Cell) == 16);

inline constexpr std::size_t kWordBytes = 8;

constexpr std::size_t padded_to_words(std::size_t bytes) noexcept {
  return (bytes + kWordBytes - 1) & ~(kWordBytes - 1);
}

}  // namespace baton::detail
