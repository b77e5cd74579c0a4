#include "baton/detail/communicator.hpp"
#include "patterns/src/collectives/backend.hpp"

namespace baton::detail::collectives {
namespace {

/// NCCL's own collectives where it has them, and its sends and receives for all else. Each call is
/// followed to its end, because NCCL may never notice that a rank has died.
class NcclBackend final : public Backend {
 public:
  NcclBackend(const Node& node, Lockstep& lockstep, Communicator communicator)
      : Backend(node, lockstep, communicator.device()), communicator_(std::move(communicator)) {}

  Result<void> move(const Pieces& outgoing, const Pieces& incoming) override {
    BATON_TRY(lockstep().agree());
    const int own = lockstep().place().rank;
    BATON_TRY(copy_piece(outgoing[own], incoming[own]));
    return finish(communicator_.exchange(outgoing, incoming));
  }

  Result<void> carry_out(const Request& request) override {
    BATON_TRY(lockstep().agree());
    const SharedTensor& input = request.input;
    const SharedTensor& output = request.output;
    if (input.numel() == 0 && output.numel() == 0) return {};
    if (request.operation == Operation::all_gather) {
      return finish(communicator_.all_gather(input, output));
    }
    if (request.operation == Operation::broadcast) {
      return finish(communicator_.broadcast(input.numel() != 0 ? input : output, request.root));
    }
    const auto how = request.reduces() ? native(input.dtype(), request.reduction) : std::nullopt;
    if (!how) return Backend::carry_out(request);
    if (request.operation == Operation::all_reduce) {
      return finish(communicator_.all_reduce(input, output, *how));
    }
    if (request.operation == Operation::reduce) {
      return finish(communicator_.reduce(input, output, *how, request.root));
    }
    return finish(communicator_.reduce_scatter(input, output, *how));
  }

  /// Waits for what a call has queued. If that fails, its work on the GPU is stopped.
  Result<void> finish(const Result<void>& queued) {
    const auto finished = queued.is_err()
                              ? queued
                              : lockstep().await("NCCL", [&] { return communicator_.is_idle(); });
    if (finished.is_ok()) return {};
    auto cause = finished.error();
    if (cause.kind() == ErrorKind::system) cause = lockstep().explain(cause);
    communicator_.abort();
    return cause;
  }

 private:
  static std::optional<Communicator::Combination> native(DType dtype, Reduction reduction) {
    using enum Communicator::Combination;
    if (!Communicator::can_combine(dtype)) return std::nullopt;
    switch (reduction) {
      case Reduction::sum:
        return sum;
      case Reduction::product:
        return product;
      case Reduction::min:
        return min;
      case Reduction::max:
        return max;
      case Reduction::mean:
        // NCCL's mean of integers wraps before it divides.
        if (dtype >= DType::f16) return mean;
    }
    return std::nullopt;
  }

  Communicator communicator_;
};

}  // namespace

Result<std::unique_ptr<Backend>> make_nccl_backend(const Node& node, Lockstep& lockstep,
                                                   Device device) {
  const auto [rank, size] = lockstep.place();
  const auto id = rank == 0 ? BATON_TRY(Communicator::make_id()) : std::string();
  const auto ids = BATON_TRY(lockstep.tell(std::vector(size, id)));
  auto backend = std::make_unique<NcclBackend>(
      node, lockstep, BATON_TRY(Communicator::begin(device, ids[0], rank, size)));
  BATON_TRY(backend->finish({}));
  return backend;
}

}  // namespace baton::detail::collectives
