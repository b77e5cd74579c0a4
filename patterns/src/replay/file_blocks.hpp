#pragma once

#include <cstdint>
#include <string>

#include "baton/detail/file.hpp"
#include "baton/value.hpp"

// The outside of a replay's file: a header, and then blocks that each hold one item of CBOR, all
// under checksums. docs/replay-files.md describes it, and every later release must read it.

namespace baton::detail::replay {

inline constexpr std::uint64_t kFileHeaderBytes = 40;

/// `last_block` is the position of that block, and `size` that of the file's end.
Value::Bytes encode_file_header(std::uint64_t last_block, std::uint64_t size);

/// The block for that position in the file, where alone its checksums hold.
Value::Bytes encode_block(const Value& item, std::uint64_t position, std::uint64_t expected_size);

/// For a file whose contents cannot be right.
Error damaged_file(std::string_view what);

/// Its errors leave the path for the caller to add.
class BlockReader {
 public:
  /// Fails unless the header is sound and the file has the size that it gives.
  static Result<BlockReader> open(const std::string& path);

  Result<Value> read_last();

  /// These go through the other blocks, in order.
  [[nodiscard]] bool has_next() const noexcept { return next_ < last_; }
  Result<Value> read_next() { return read(next_, last_); }

 private:
  BlockReader(File file, std::uint64_t last, std::uint64_t size)
      : file_(std::move(file)), last_(last), size_(size) {}

  /// Moves `position` past the block, which must not pass `end`.
  Result<Value> read(std::uint64_t& position, std::uint64_t end);

  File file_;
  std::uint64_t next_ = kFileHeaderBytes;
  std::uint64_t last_;
  std::uint64_t size_;
  Value::Bytes buffer_;
};

}  // namespace baton::detail::replay
