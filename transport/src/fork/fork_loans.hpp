#pragma once

#include <memory>
#include <span>
#include <vector>

#include "baton/detail/storage.hpp"
#include "baton/detail/unique_function.hpp"

// A fork forwards blocks. Just before it, the parent introduces the child to each owner and lends
// it the blocks, by the ledger's usual rules. The child takes the loans up on a transport that has
// no node and no thread. So it is a holder like any other, whatever becomes of the parent.

namespace baton::detail {

class ForkedChild;
class Transport;

/// The blocks of pools that a child is about to inherit.
struct InheritedBlocks {
  std::vector<StorageRef> blocks;
  /// Called in the child, with its own loan of each block, or none where that could not be made.
  /// If it fails, the child could not use its tensors safely, and ends.
  UniqueFunction<Result<void>(std::span<StorageRef> loans)> take;
};

/// Has every later fork lend the blocks to which `transport` has a handle. Each loan then lasts as
/// long as the child's inherited handles do.
void lend_at_fork(std::weak_ptr<Transport> transport);

/// Has forks lend only what `list` gives. It is for a program that knows which blocks its children
/// can reach: a child never drops those in its parent's mailboxes, say, and would keep them for
/// life. `list` is called just before each fork.
void lend_only_at_fork(InheritedBlocks (*list)());

/// Has the calling thread's next fork lend `blocks` as well, which may be tokens.
void lend_at_next_fork(InheritedBlocks blocks);
/// Has it prepare `child`, for tokens that are senders'.
void describe_next_fork(std::shared_ptr<ForkedChild> child);

}  // namespace baton::detail
