#pragma once

#include <cstdint>

namespace baton {

/// One node's counters at one moment.
struct Stats {
  /// Blocks of this node's pools that some process holds, on any device, and the bytes that they
  /// take of the host pool. <baton/gpu_pool.hpp> has a GPU's bytes.
  std::uint64_t live_blocks = 0;
  std::uint64_t live_bytes = 0;
  std::uint64_t peak_bytes = 0;  ///< The most that `live_bytes` has been.
  std::uint64_t pool_bytes = 0;  ///< The most that it can be.

  /// Blocks of other processes' pools that this node holds.
  std::uint64_t borrowed_blocks = 0;
  /// What is still resident of the dead nodes' pools that those are in, for all holders together.
  std::uint64_t pinned_bytes = 0;

  /// Tensor bytes copied into the pool: by `copy_of` or `clone`, to send foreign memory or a
  /// snapshot, or from another host.
  std::uint64_t bytes_copied = 0;
  /// Of those, GPU bytes that left or reached this node through host memory.
  std::uint64_t bytes_staged = 0;
  /// Messages that made way under `Overflow::drop_oldest`.
  std::uint64_t messages_dropped = 0;
  /// Tells and items that were accepted and will never be handled, here or in a process that this
  /// node spawned. The log says whose, and why.
  std::uint64_t messages_lost = 0;
  /// Asks that its actors did not run, because the deadline had passed.
  std::uint64_t asks_expired = 0;
  /// Failures of asks, and errors returned to tells, that nobody read. The log has each.
  std::uint64_t failures_unread = 0;

  std::uint64_t actors = 0;  ///< Running in this node.
  /// Of those, how many wait for room in another's mailbox.
  std::uint64_t blocked_actors = 0;
  /// Actors here or in other processes that are stalled now: see `NodeOptions::stall_after`.
  std::uint64_t stalled_actors = 0;
  /// Deadlocks that an actor or a thread of this node has been in. The log names each cycle.
  std::uint64_t deadlocks = 0;
  std::uint64_t peers = 0;  ///< Nodes that this one has a link to.
  /// Children and relays that this node's supervisors and pipelines have started again.
  std::uint64_t restarts = 0;
  std::uint64_t hosts = 0;  ///< Nodes that it has a TLS connection to.
};

}  // namespace baton
