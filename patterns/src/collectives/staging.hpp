#pragma once

#include <vector>

#include "patterns/src/collectives/backend.hpp"

namespace baton::detail::collectives {

/// The streams on which a group works, one for each GPU that it has met.
using OwnStreams = std::vector<gpu::Stream>;

/// Brings one operation's tensors to where its back end can use them, and back. While it lives, the
/// group's own streams are current, so that the caller's can go on with other work.
class Staging {
 public:
  Staging(Backend& backend, OwnStreams& streams) noexcept : backend_(backend), streams_(streams) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Waits for the work that was queued on the GPUs of `request` before it was made.
  Result<void> begin(const Request& request);
  /// Waits for this rank's copies on GPUs.
  Result<void> end();

  /// `tensor` as a piece that can be sent: itself, or a copy.
  Result<SharedTensor> sendable(const TensorBase& tensor, bool must_copy = false);

  /// All of the above, around the back end's work.
  Result<void> carry_out(const Request& request);

 private:
  Result<void> enter(Device device);

  Backend& backend_;
  OwnStreams& streams_;
  std::vector<gpu::Stream> entered_;
  std::vector<std::unique_ptr<gpu::StreamGuard>> guards_;
};

/// A contiguous tensor, with one dimension.
inline SharedTensor flatten(const SharedTensor& tensor) {
  return tensor.reshape({tensor.numel()}).unwrap();
}

}  // namespace baton::detail::collectives
