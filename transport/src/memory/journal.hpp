#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "transport/src/os/ids.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {

/// One line of a holder's account with an owner.
struct Record {
  enum class Kind : std::uint8_t {
    lend = 1,  ///< `block` is about to be sent to `account`.
    drop,      ///< One loan of `block` has ended.
    hold,      ///< One loan of `block` was held when the link ended.
    seal,      ///< The `hold`s before this are complete, and no more loans will be accepted.
  };

  Kind kind{};
  BlockId block = 0;
  AccountId account = 0;
};

/// Shared memory for a journal. It is a chain of page-sized chunks, used again once they have been
/// read, so it takes as much memory as the reader ever lagged: up to a million records.
Result<Fd> create_journal();

/// What both ends of a journal have: the mapping, and a place in it.
class JournalCursor {
 public:
  /// `malformed` if `memory` cannot be a journal.
  static Result<Mapping> map(const Fd& memory);

  explicit JournalCursor(Mapping memory) : memory_(std::move(memory)) {}

 protected:
  struct Header;
  struct Slot;

  [[nodiscard]] Header& header() const noexcept;
  [[nodiscard]] Slot& slot() const noexcept;
  [[nodiscard]] std::uint32_t chunk_count() const noexcept;
  [[nodiscard]] bool at_last_slot() const noexcept;
  [[nodiscard]] std::uint32_t sequence() const noexcept { return sequence_; }
  void advance() noexcept;
  void enter(std::uint32_t chunk) noexcept;

 private:
  Mapping memory_;
  std::uint32_t chunk_ = 1;  // The header is chunk 0.
  std::uint32_t index_ = 0;
  std::uint32_t sequence_ = 0;
};

/// The holder's end. A record is written whole or not at all, wherever the writer is killed.
class JournalWriter : public JournalCursor {
 public:
  using JournalCursor::JournalCursor;

  /// False when the journal is at its limit.
  [[nodiscard]] bool append(Record record);

  /// Whether to wake the owner after an append: it waits for room, has fallen far behind, or the
  /// record is `urgent`. True at most once until the owner reads again.
  [[nodiscard]] bool should_wake_owner(bool urgent) noexcept;

  /// Starts fetching the cache line that the next append will write.
  void prefetch() const noexcept;

 private:
  std::optional<std::uint32_t> take_chunk();
  void write(std::uint8_t kind, BlockId block, AccountId account) noexcept;

  std::deque<std::uint32_t> chain_{1};  // Every chunk used so far, oldest first.
  std::uint64_t reused_ = 0;
  bool lagging_ = false;
};

/// The owner's end. It trusts nothing that it reads.
class JournalReader : public JournalCursor {
 public:
  using JournalCursor::JournalCursor;

  /// Call before reading. With `on_any_drop`, the writer wakes the owner after its next record.
  void listen(bool on_any_drop) noexcept;

  /// The next record, if one has been written and the journal is not `damaged`.
  [[nodiscard]] std::optional<Record> peek() noexcept;
  void pop() noexcept { advance(); }

  [[nodiscard]] bool damaged() const noexcept { return damaged_; }

  /// As many records as the journal can hold.
  [[nodiscard]] std::uint64_t capacity() const noexcept;

 private:
  std::uint64_t finished_ = 0;
  bool damaged_ = false;
};

}  // namespace baton::detail
