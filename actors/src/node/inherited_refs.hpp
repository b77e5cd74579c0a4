#pragma once

#include <memory>
#include <vector>

#include "actors/src/mailbox/target.hpp"

// Refs in a forked child. An inherited target is inert: its locks may be held for good, and only
// its profile is read. So the first use of an inherited strong ref *replaces* it, with the strong ref to a proxy
// in a node of the child's own, and asks the target's node for a token.
//
// Until then the child does not hold the target, unless the fork has lent it the token.

namespace baton::detail {

class ForkedChild;
class ReplySlot;

/// Gives the node in which this process replaces inherited refs. `former` is the node of one.
using ChildNodeSource = Result<std::shared_ptr<Core>> (*)(const Core& former);

/// For a program that has one node. Without it, a node is started for the purpose.
void set_child_node_source(ChildNodeSource source) noexcept;

/// A weak ref, in this process, to what `inherited` stands for.
Result<std::shared_ptr<Target>> proxy_for(const Target& inherited);

/// A strong ref that this process can use in the place of `strong_ref`, which holds the target unless that has
/// lost its last ref. It waits a moment for the target's node, where the thread may. It fails only
/// for want of a node or of descriptors.
Result<StrongRefPtr> replacement_for(StrongRef& strong_ref);
Result<StrongRefPtr> replacement_for(const Target& inherited, StorageRef fork_loan = {});

/// Sends an order that only a forked child gives to the node of `inherited`, ended or not.
std::shared_ptr<ReplySlot> order_from_child(const Target& inherited, Command::Order order);
[[nodiscard]] constexpr bool is_from_child(Command::Order order) noexcept {
  return order == Command::Order::hold || order == Command::Order::lease;
}
/// Obeys one for the mailbox with that `number`.
void obey_child(Core& core, std::uint64_t number, Command::Order order, Responder responder);

/// Replaces those of a message's refs that are inherited.
Result<void> replace_inherited(std::vector<std::shared_ptr<Attachment>>& references);

/// The strong refs and channel ends that `write` encodes.
Result<std::vector<StrongRefPtr>> strong_refs_in(FunctionRef<void(Writer)> write);

/// Has the child of this thread's next fork hold `strong_refs` from the fork on.
/// If any is a sender, that fork prepares `child`.
void give_to_next_fork(std::vector<StrongRefPtr> strong_refs, const std::shared_ptr<ForkedChild>& child);

}  // namespace baton::detail
