#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "patterns/src/replay/contents.hpp"
#include "patterns/src/replay/file_blocks.hpp"
#include "patterns/src/replay/file_items.hpp"

namespace baton::detail::replay {

struct FilePiece {
  /// Which comes last, since it has the file's size.
  [[nodiscard]] bool is_header() const noexcept { return position == 0; }

  std::uint64_t position = 0;
  Value::Bytes bytes;
};
BATON_MESSAGE_NAMED(FilePiece, "baton.replay.FilePiece", position, bytes)

/// The file of a table as that is now, made a block at a time while the table goes on. Rows never
/// change and are dropped oldest first, so it reads each as late as it can.
class Snapshot {
 public:
  explicit Snapshot(Contents contents);

  /// That the file will have.
  [[nodiscard]] std::uint64_t least_size() const noexcept { return least_size_; }

  Result<FilePiece> take_piece();

  /// Makes the blocks for the rows before `key`, which the table is about to drop.
  void keep_rows_before(std::uint64_t key);
  /// Whether it holds as many blocks as it should, and still has rows to read.
  [[nodiscard]] bool is_behind() const noexcept;

 private:
  [[nodiscard]] bool has_rows_left() const noexcept { return !failure_ && next_ < end_; }
  void add_next_rows();
  Result<RowBlock> read_rows(std::uint64_t count);
  void add_block(const Value& item, std::uint64_t expected_size);

  Contents contents_;
  std::optional<Description> description_;  // Until it is among the blocks.
  std::uint64_t next_;
  std::uint64_t end_;
  std::uint64_t least_size_ = 0;
  std::deque<FilePiece> blocks_;
  std::uint64_t taken_ = kFileHeaderBytes;  // These are positions in the file.
  std::uint64_t made_ = kFileHeaderBytes;
  std::uint64_t last_block_ = 0;
  std::optional<Error> failure_;
};

}  // namespace baton::detail::replay
