#pragma once

#include <memory>
#include <vector>

#include "actors/src/mailbox/target.hpp"

// Refs in a forked child. An inherited target is inert: its locks may be held for good, and only
// its profile is read. So the first use of an inherited strong ref *replaces* it, with the strong
// ref to a proxy in a node of the child's own, and asks the target's node for a token.
//
// Until then the child does not hold the target, unless the fork has lent it the token.
//
// `MessagingHooks` has the three steps. `proxy_for` gives a weak ref in this process.
// `replacement_for` gives a strong one, which holds the target unless that has lost its last ref:
// it waits a moment for the target's node, where the thread may, and fails only for want of a node
// or of descriptors. `ask_for_receiver` asks the parent's queue for a lease, ended or not.

namespace baton::detail {

class ForkedChild;
class Core;

/// Gives the node in which this process replaces inherited refs. `former` is the node of one.
using ChildNodeSource = Result<std::shared_ptr<Core>> (*)(const Runtime& former);

/// For a program that has one node. Without it, a node is started for the purpose.
void set_child_node_source(ChildNodeSource source) noexcept;

/// The strong refs and channel ends that `write` encodes.
Result<std::vector<StrongRefPtr>> strong_refs_in(FunctionRef<void(Writer)> write);

/// Has the child of this thread's next fork hold `strong_refs` from the fork on.
/// If any is a sender, that fork prepares `child`.
void give_to_next_fork(std::vector<StrongRefPtr> strong_refs,
                       const std::shared_ptr<ForkedChild>& child);

}  // namespace baton::detail
