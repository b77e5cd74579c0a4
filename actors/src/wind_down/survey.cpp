#include "actors/src/wind_down/survey.hpp"

#include <algorithm>

#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail {

ProcessTree::ProcessTree(Survey survey) : nodes_(std::move(survey)) {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const NodeStatus& each = nodes_[index];
    index_.emplace(each.id, index);
    if (index == 0) continue;
    branches_.emplace(each.id, each.parent == root().id ? each.id : branch_of(each.parent));
  }
}

const NodeStatus* ProcessTree::node(std::uint64_t id) const {
  const auto found = index_.find(id);
  return found == index_.end() ? nullptr : &nodes_[found->second];
}

const MailboxStatus* ProcessTree::find(ActorId id) const {
  const NodeStatus* home = node(id.node);
  if (home == nullptr) return nullptr;
  const auto found = std::ranges::lower_bound(home->mailboxes, id, {}, &MailboxStatus::id);
  return found != home->mailboxes.end() && found->id == id ? &*found : nullptr;
}

std::uint64_t ProcessTree::branch_of(std::uint64_t node) const {
  const auto found = branches_.find(node);
  return found == branches_.end() ? 0 : found->second;
}

bool ProcessTree::is_exiting(ActorId id) const {
  const NodeStatus* home = node(id.node);
  return home != nullptr && home->is_leaving && id.number == Mailbox::kHosted;
}

bool ProcessTree::has(ActorId id) const {
  return find(id) != nullptr || (id.number == Mailbox::kHosted && branch_of(id.node) != 0);
}

}  // namespace baton::detail
