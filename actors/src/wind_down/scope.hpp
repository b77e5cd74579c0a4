#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "actors/src/wind_down/survey.hpp"

namespace baton::detail {

/// A supervisor's child: the mailbox that its refs point at, and its incarnation unless it is down.
struct SupervisedChild {
  ActorId ref;
  std::optional<ActorId> incarnation;
};

/// The mailboxes of a tree that one wind-down ends, which are its *members*.
class Scope {
 public:
  /// All of them.
  Scope() = default;
  /// A supervisor's children, all that runs in their processes, and the channels that lead there.
  Scope(const ProcessTree& tree, ActorId supervisor, const std::vector<SupervisedChild>& children)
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

  [[nodiscard]] bool is_all() const noexcept { return supervisor_.node == 0; }
  [[nodiscard]] ActorId supervisor() const noexcept { return supervisor_; }
  [[nodiscard]] bool has(ActorId id) const {
    return !excluded_.contains(id) && (has_node(id.node) || mailboxes_.contains(id));
  }
  /// Whether all of that node's mailboxes are members.
  [[nodiscard]] bool has_node(std::uint64_t node) const {
    return is_all() || nodes_.contains(node);
  }

  /// For actors that are stuck for good, and are waited for no longer.
  void exclude(std::set<ActorId> ids) { excluded_ = std::move(ids); }
  [[nodiscard]] bool excludes(ActorId id) const { return excluded_.contains(id); }

 private:
  ActorId supervisor_;
  std::set<std::uint64_t> nodes_;
  std::set<ActorId> mailboxes_;
  std::set<ActorId> excluded_;
};

}  // namespace baton::detail
