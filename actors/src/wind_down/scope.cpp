#include "actors/src/wind_down/scope.hpp"

#include <algorithm>

namespace baton::detail {

Scope::Scope(const ProcessTree& tree, ActorId supervisor,
             const std::vector<SupervisedChild>& children)
    : supervisor_(supervisor) {
  std::set<std::uint64_t> branches;
  for (const auto& [ref, incarnation] : children) {
    mailboxes_.insert(ref);
    if (!incarnation) continue;
    mailboxes_.insert(*incarnation);
    if (incarnation->node != supervisor.node) branches.insert(incarnation->node);
  }
  for (const NodeStatus& node : tree.nodes()) {
    if (branches.contains(tree.branch_of(node.id))) nodes_.insert(node.id);
  }
  tree.for_each([&](const MailboxStatus& each) {
    if (each.kind != MailboxStatus::Kind::plain) return;
    if (std::ranges::any_of(each.awaits, [&](ActorId to) { return has(to); })) {
      mailboxes_.insert(each.id);
    }
  });
}

}  // namespace baton::detail
