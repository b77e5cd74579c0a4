#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "actors/src/work_queue/counters.hpp"
#include "actors/src/work_queue/offers.hpp"

namespace baton::detail::work_queue {

/// The oldest items of a queue that has several readers, in shared memory, where any of them takes
/// the first without a word to the broker. It holds only bytes: an item with tensors or refs has to
/// be lent to its reader, and so is offered.
///
/// A reader copies an item, and then claims it by writing its index into the item's slot. Anyone
/// who finds the first slot claimed moves the head on. So a reader that dies or stops at any point
/// holds nothing, and the slot tells the broker exactly who took what.
class ItemRing {
 public:
  static Result<ItemRing> create(const Node& node, const Counters& counters);
  /// `malformed` if `memory` is not from `create`.
  static Result<ItemRing> open(SharedTensor memory, Counters::Header& header);

  [[nodiscard]] const SharedTensor& memory() const noexcept { return memory_; }
  [[nodiscard]] bool has_item() const noexcept;
  /// For the client of that index. Null if it is empty.
  [[nodiscard]] EnvelopePtr take(std::uint32_t client) const;

 private:
  friend class ItemRingWriter;
  struct Slot;
  struct Shared;

  ItemRing(SharedTensor memory, Shared& shared, std::atomic<std::uint64_t>& head)
      : memory_(std::move(memory)), shared_(&shared), head_(&head) {}

  [[nodiscard]] Slot& slot(std::uint64_t position) const noexcept;
  /// The position of the first item that nobody has claimed, or else of the next to be added.
  [[nodiscard]] std::uint64_t first_unclaimed() const noexcept;

  SharedTensor memory_;
  Shared* shared_;
  std::atomic<std::uint64_t>* head_;
};

/// The broker's side of an `ItemRing`.
class ItemRingWriter {
 public:
  explicit ItemRingWriter(ItemRing ring) : ring_(std::move(ring)) {}

  [[nodiscard]] const SharedTensor& memory() const noexcept { return ring_.memory(); }
  /// As of the last `settle`.
  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

  /// Moves in the first of `pending`, until there is no room or one has to be offered.
  void fill(Items& pending);
  /// Frees the room of what has been taken, and reports the client and the stamp of each.
  void settle(FunctionRef<void(std::uint32_t, std::uint64_t)> on_taken);
  /// Nothing can be taken afterwards.
  void close();

 private:
  struct Entry {
    std::uint64_t stamp;
    std::uint64_t start;  ///< In words, counted on through all laps.
  };

  void add(std::span<const std::byte> payload, std::uint64_t stamp);

  ItemRing ring_;
  std::deque<Entry> entries_;
  std::uint64_t first_ = 0;  // The position of the first entry.
  std::uint64_t end_ = 0;    // Of the last entry, as `Entry::start`.
};

}  // namespace baton::detail::work_queue
