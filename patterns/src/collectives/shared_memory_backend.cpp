#include <fmt/core.h>

#include <algorithm>

#include "baton/detail/alias.hpp"
#include "patterns/src/collectives/backend.hpp"
#include "patterns/src/collectives/fold.hpp"

namespace baton::detail::collectives {
namespace {

/// Ranks lend each other their pieces and read them in place. Nobody writes another's tensor, so a
/// rank that is slow to learn of a failure spoils nothing for those that have moved on.
///
/// A piece outside the pools is lent as a copy, unless it is the rank's own. Long pieces go in
/// segments, one at each step, so that a copy is read while it is in cache and needs little room.
///
/// A rank that has read a copy made for it alone writes its next copy for that rank over it. Its
/// core has those cache lines already, whereas to write lines that another core has read can cost
/// four times as much.
class SharedMemoryBackend final : public Backend {
 public:
  using Backend::Backend;

  Result<void> move(const Pieces& outgoing, const Pieces& incoming) override {
    const Place place = lockstep().place();
    const std::uint64_t longest = std::max(longest_of(outgoing), longest_of(incoming));
    return for_each_segment(longest, [&](std::uint64_t start) -> Result<void> {
      const auto lent = BATON_TRY(swap_segments(outgoing, start));
      for (int step = 0; step < place.size; ++step) {
        const int rank = (place.rank + step) % place.size;
        const SharedTensor target = segment_of(incoming[rank], start);
        BATON_TRY(check_piece(rank, lent[rank].piece, target));
        BATON_TRY(copy_piece(lent[rank].piece, target));
      }
      return {};
    });
  }

  void end_operation() noexcept override { scratch_.clear(); }

 private:
  /// It grows with the group, as the cost of a step does. For two ranks, a segment and its copy fit
  /// a second-level cache together.
  [[nodiscard]] std::uint64_t segment_bytes() const override {
    constexpr std::uint64_t kBytesForEachRank = 64 << 10;
    return kBytesForEachRank * lockstep().place().size;
  }

  Result<void> combine(const Pieces& outgoing, const SharedTensor& output,
                       Reduction reduction) override {
    return for_each_segment(longest_of(outgoing), [&](std::uint64_t start) -> Result<void> {
      const auto lent = BATON_TRY(swap_segments(outgoing, start));
      const SharedTensor target = segment_of(output, start);
      std::vector<const void*> inputs(lent.size());
      for (int rank = 0; rank < std::ssize(lent); ++rank) {
        BATON_TRY(check_piece(rank, lent[rank].piece, target));
        inputs[rank] = lent[rank].piece.data();
      }
      fold({target.dtype(), reduction, inputs, target.data(),
            static_cast<std::size_t>(target.numel())});
      return {};
    });
  }

  static std::uint64_t longest_of(const Pieces& pieces) {
    return std::ranges::max_element(pieces, {}, &SharedTensor::nbytes)->nbytes();
  }

  /// Every rank has to find the same number of segments, which is at least one.
  Result<void> for_each_segment(std::uint64_t longest,
                                FunctionRef<Result<void>(std::uint64_t start)> exchange) const {
    const std::uint64_t bytes = segment_bytes();
    for (std::uint64_t start = 0; start == 0 || start < longest; start += bytes) {
      BATON_TRY(exchange(start));
    }
    return {};
  }

  [[nodiscard]] SharedTensor segment_of(const SharedTensor& piece, std::uint64_t start) const {
    const std::uint64_t bytes = segment_bytes();
    if (start == 0 && piece.nbytes() <= bytes) return piece;
    const std::uint64_t size = size_of(piece.dtype());
    return piece.slice(0, start / size, (start + bytes) / size).unwrap();
  }

  Result<std::vector<ControlMessage>> swap_segments(const Pieces& outgoing, std::uint64_t start) {
    auto lent = BATON_TRY(lockstep().lend(BATON_TRY(segments_to_lend(outgoing, start))));
    for (std::size_t rank = 0; rank < lent.size(); ++rank) {
      if (!lent[rank].is_scratch) continue;
      scratch_.resize(lent.size());
      scratch_[rank] = alias<SharedTensor>(lent[rank].piece);
    }
    return lent;
  }

  Result<std::vector<ControlMessage>> segments_to_lend(const Pieces& outgoing,
                                                       std::uint64_t start) {
    const auto [own, size] = lockstep().place();
    std::vector<ControlMessage> messages(size);
    std::vector<int> without_room;
    for (int rank = 0; rank < size; ++rank) {
      const SharedTensor segment = segment_of(outgoing[rank], start);
      messages[rank].piece = alias<Tensor>(segment);
      if (rank == own || segment.numel() == 0 || TensorAccess::storage(segment)->is_block())
        continue;
      if (!scratch_.empty() && can_hold(scratch_[rank], segment)) {
        BATON_TRY(
            lend_copy(messages[rank], BATON_TRY(scratch_[rank].slice(0, 0, segment.numel()))));
      } else {
        without_room.push_back(rank);
      }
    }
    scratch_.clear();  // Its owners may be waiting for room too.

    const void* copied = nullptr;
    ControlMessage* first = nullptr;  // Ranks that get one piece get one copy.
    for (const int rank : without_room) {
      ControlMessage& message = messages[rank];
      if (first != nullptr && message.piece.data() == copied) {
        message.piece = first->piece;
        first->is_scratch = false;
        continue;
      }
      copied = message.piece.data();
      first = &message;
      const auto room = BATON_TRY(allocate(message.piece.dtype(), message.piece.shape(), cpu()));
      BATON_TRY(lend_copy(message, room));
    }
    return messages;
  }

  [[nodiscard]] bool can_hold(const SharedTensor& scratch, const SharedTensor& segment) const {
    return can_use(scratch) && scratch.dtype() == segment.dtype() && scratch.rank() == 1 &&
           scratch.numel() >= segment.numel();
  }

  /// Has `message` lend a copy of its piece, in `room`.
  static Result<void> lend_copy(ControlMessage& message, const SharedTensor& room) {
    BATON_TRY(gpu::copy(message.piece, room));
    message.piece = alias<Tensor>(room);
    message.is_scratch = true;
    return {};
  }

  Result<void> check_piece(int rank, const Tensor& piece, const TensorBase& wanted) const {
    if (wanted.numel() == 0 || (can_use(piece) && piece.nbytes() == wanted.nbytes())) return {};
    return Error(ErrorKind::malformed, fmt::format("rank {} has lent the wrong piece", rank));
  }

  Pieces scratch_;  // By the rank that lent it at the last step. Empty if none did.
};

}  // namespace

std::unique_ptr<Backend> make_shared_memory_backend(const Node& node, Lockstep& lockstep) {
  return std::make_unique<SharedMemoryBackend>(node, lockstep, cpu());
}

}  // namespace baton::detail::collectives
