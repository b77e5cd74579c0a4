#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "baton/detail/envelope.hpp"
#include "serialization/src/frame.hpp"

namespace baton::detail {
class Runtime;
class Target;
}  // namespace baton::detail

namespace baton::detail::hosts {

/// The part of a storage that a message's tensors lie in.
struct Extent {
  StorageRef storage;
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
  bool awaits_gpu = false;  ///< Its bytes cannot be read until it has been staged.
};

/// A frame for another host. Any thread may make one. It holds its tensors and refs, so that the
/// network thread runs none of a user's code.
class BridgeFrame {
 public:
  BridgeFrame() = default;
  BridgeFrame(const BridgeFrame&) = delete;
  BridgeFrame& operator=(const BridgeFrame&) = delete;
  /// An asker that is left learns why `to` is closed, and an unsent tell is reported as lost.
  ~BridgeFrame();

  /// Makes `envelope` the payload. `invalid_argument` for what cannot leave this host, and
  /// `exhausted` if it can never fit a pool of `pool_bytes`.
  Result<void> pack(Runtime& runtime, Envelope& envelope, std::uint64_t pool_bytes);

  OutFrame frame;
  std::vector<Extent> extents;  ///< One for each of the frame's loans.

  // Of a message or an order.
  std::shared_ptr<Target> to;
  Responder responder;
  Credit credit;         ///< If it came from another node.
  bool counted = false;  ///< If it came from this one.
  bool is_unsent_tell = false;
};

using BridgeFramePtr = std::unique_ptr<BridgeFrame>;

}  // namespace baton::detail::hosts
