#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "baton/value.hpp"
#include "patterns/src/replay/elements.hpp"

// What the two kinds of column have in common.

namespace baton::detail::replay {

/// In place of a key, it stands for a row of zeros, or an empty one.
inline constexpr std::uint64_t kNoKey = UINT64_MAX;

/// The rows of all but `fixed` vary in length. The numbers are stored in files.
enum class Kind : std::uint8_t { fixed = 0, array = 1, text = 2, bytes = 3 };

struct ColumnSpec {
  /// For one that comes from a file. Fails with `malformed`.
  [[nodiscard]] Result<void> check() const;
  /// What it has to become to take `given`, or nothing if it stays as it is.
  [[nodiscard]] std::optional<ColumnSpec> widened_for(const Elements& given) const;
  /// Whether it takes a tensor of `given`.
  [[nodiscard]] bool takes(DType given) const;
  /// The bytes of a fixed row, or of one step along a varying one.
  [[nodiscard]] std::uint64_t row_bytes() const;
  /// The error for a record whose leaf is not like this. `how` begins with a verb.
  [[nodiscard]] Error unlike(std::string_view how) const;
  /// The error for raw rows that are not like this.
  [[nodiscard]] Error misfit() const;

  std::string path;
  Kind kind = Kind::fixed;
  DType dtype = DType::u8;
  std::vector<std::int64_t> row;  ///< Its shape, without a dimension that varies.
  Device device = cpu();          ///< Of its batches.
  Typing typing = Typing::declared;
};

inline constexpr std::string_view kLikeTheFirst = ": every record must be like the first";

/// What follows `kLikeTheFirst` if the length of the field at `path` has changed.
std::string how_to_vary(std::string_view path);

/// `shape`, less the dimension that counts records if it `is_stacked`.
Result<Shape> shape_of_a_row(Shape shape, bool is_stacked, std::string_view path);

/// What a column has found in its leaf of some records. It points into them.
struct Checked {
  /// Converts the leaf into `numbers`, for `spec` or its `change`.
  Result<void> convert(const Value& value, const ColumnSpec& spec);
  [[nodiscard]] std::uint64_t bytes_of_rows() const;

  Value* leaf = nullptr;
  std::vector<std::byte> numbers;                ///< Elements that had to be converted.
  std::vector<Tensor> copies;                    ///< Tensors that had to be made dense.
  std::vector<std::span<const std::byte>> rows;  ///< For a varying column.
  std::optional<ColumnSpec> change;              ///< What the column becomes when it takes them.
};

/// Rows of one column on the host, end to end.
struct RawRows {
  DType dtype = DType::u8;
  std::vector<std::int64_t> row;
  std::vector<std::uint64_t> lengths;  ///< In bytes. Empty for a fixed column.
  std::vector<std::byte> bytes;
};

}  // namespace baton::detail::replay
