#include <fmt/core.h>

#include "baton/detail/alias.hpp"
#include "patterns/src/collectives/backend.hpp"
#include "patterns/src/collectives/fold.hpp"

namespace baton::detail::collectives {
namespace {

/// Ranks lend each other their pieces and read them in place. Nobody writes another's tensor, so a
/// rank that is slow to learn of a failure spoils nothing for those that have moved on.
class SharedMemoryBackend final : public Backend {
 public:
  using Backend::Backend;

  [[nodiscard]] bool can_send(const TensorBase& tensor) const override {
    return can_fill(tensor) && (tensor.numel() == 0 || TensorAccess::storage(tensor)->is_block());
  }

  Result<void> move(const Pieces& outgoing, const Pieces& incoming) override {
    const auto lent = BATON_TRY(swap_pieces(outgoing));
    const auto [own, size] = lockstep().place();
    for (int step = 0; step < size; ++step) {
      const int rank = (own + step) % size;
      BATON_TRY(check_piece(rank, lent[rank], incoming[rank]));
      BATON_TRY(copy_piece(lent[rank], incoming[rank]));
    }
    return {};
  }

 private:
  Result<void> combine(const Pieces& outgoing, const SharedTensor& output,
                       Reduction reduction) override {
    const auto lent = BATON_TRY(swap_pieces(outgoing));
    std::vector<const void*> inputs(lent.size());
    for (int rank = 0; rank < std::ssize(lent); ++rank) {
      BATON_TRY(check_piece(rank, lent[rank], output));
      inputs[rank] = lent[rank].data();
    }
    fold({output.dtype(), reduction, inputs, output.data(),
          static_cast<std::size_t>(output.numel())});
    return {};
  }

  Result<std::vector<Tensor>> swap_pieces(const Pieces& outgoing) const {
    std::vector<Tensor> pieces;
    pieces.reserve(outgoing.size());
    for (const SharedTensor& piece : outgoing) pieces.push_back(alias<Tensor>(piece));
    return lockstep().lend(std::move(pieces));
  }

  Result<void> check_piece(int rank, const Tensor& piece, const TensorBase& wanted) const {
    if (wanted.numel() == 0 || (can_fill(piece) && piece.nbytes() == wanted.nbytes())) return {};
    return Error(ErrorKind::malformed, fmt::format("rank {} has lent the wrong piece", rank));
  }
};

}  // namespace

std::unique_ptr<Backend> make_shared_memory_backend(const Node& node, Lockstep& lockstep) {
  return std::make_unique<SharedMemoryBackend>(node, lockstep, cpu());
}

}  // namespace baton::detail::collectives
