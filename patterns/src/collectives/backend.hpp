#pragma once

#include <memory>
#include <vector>

#include "patterns/src/collectives/lockstep.hpp"
#include "patterns/src/collectives/request.hpp"

namespace baton::detail::collectives {

/// For each rank, a contiguous tensor of one dimension on the back end's device. It may be empty.
using Pieces = std::vector<SharedTensor>;

/// What moves tensors between ranks, within `Lockstep::run`. It needs only `move`, of which
/// every operation can be made.
class Backend {
 public:
  Backend(const Node& node, Lockstep& lockstep, Device device) noexcept
      : node_(node), lockstep_(lockstep), device_(device) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] Lockstep& lockstep() const noexcept { return lockstep_; }
  [[nodiscard]] Device device() const noexcept { return device_; }

  /// Whether it can work on `tensor` where that is, without a staged copy.
  [[nodiscard]] bool can_use(const TensorBase& tensor) const {
    return tensor.device() == device_ && tensor.is_contiguous();
  }

  /// Uninitialised, in the node's pool on `device`. It waits for room as the operation may.
  Result<SharedTensor> allocate(DType dtype, Shape shape, Device device) const;

  /// Sets `incoming[r]` to rank `r`'s `outgoing` piece for this one, which is as long.
  virtual Result<void> move(const Pieces& outgoing, const Pieces& incoming) = 0;

  /// Carries out a request whose tensors are pieces, or empty where this rank does not use them.
  virtual Result<void> carry_out(const Request& request);

  /// Drops what it has kept from one step of an operation to the next.
  virtual void end_operation() noexcept {}

 protected:
  /// The most bytes of a piece that one step should carry, in whole cache lines. 0 for no limit.
  [[nodiscard]] virtual std::uint64_t segment_bytes() const { return 0; }

  /// Sets `output` to the reduction of the ranks' `outgoing` pieces for this one, in rank order.
  virtual Result<void> combine(const Pieces& outgoing, const SharedTensor& output,
                               Reduction reduction);

  /// Copies one piece to another, unless they are the same.
  static Result<void> copy_piece(const TensorBase& from, const SharedTensor& to);

 private:
  Result<void> reduce_in_segments(const Request& request);
  Result<void> reduce_in_shares(const Request& request, const SharedTensor& input,
                                const SharedTensor& output);

  const Node& node_;
  Lockstep& lockstep_;
  Device device_;
};

// Each is called within `Lockstep::run`, on every rank.

std::unique_ptr<Backend> make_shared_memory_backend(const Node& node, Lockstep& lockstep);
Result<std::unique_ptr<Backend>> make_gloo_backend(const Node& node, Lockstep& lockstep,
                                                   const std::string& host,
                                                   AbortSignal& abort_signal);
Result<std::unique_ptr<Backend>> make_nccl_backend(const Node& node, Lockstep& lockstep,
                                                   Device device);

/// `unsupported` if Baton was built without it.
Result<void> check_gloo();

}  // namespace baton::detail::collectives
