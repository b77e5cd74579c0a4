#pragma once

#include <vector>

#include "actors/src/mailbox/waits.hpp"
#include "baton/detail/envelope.hpp"

namespace baton::detail {

class Gpus;
class OutFrame;
class Peer;

/// A message with GPU tensors, on one attempt to send it to `peer`.
struct GpuSend {
  /// Replaces each device storage in the frame's table with a block that `peer` can open, and gives
  /// it a place. `full` until the GPU work on those tensors has finished, with any copy that this
  /// has had to start: the envelope's GPU wait follows that, and the node is told when it ends.
  Result<void> clear(OutFrame& frame);

  Gpus& gpus;
  Peer& peer;
  Envelope& envelope;
  bool is_reply;
  std::vector<StorageRef>& kept;  ///< What has to last until the frame has been sent.
  Allocation& lacking;            ///< Set if a pool has no room for a copy.
};

}  // namespace baton::detail
