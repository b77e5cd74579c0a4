#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <vector>

#include "actors/src/mailbox/mailbox.hpp"
#include "baton/down.hpp"
#include "baton/message.hpp"

// What a wind-down asks of a node and the processes below it, and what they answer.

namespace baton::detail {

struct NodeStatus {
  std::uint64_t id = 0;
  std::uint64_t parent = 0;
  std::uint64_t number = 0;   ///< Its place among the numbers of its parent's mailboxes.
  std::uint64_t spawner = 0;  ///< The number of the parent's actor that started it.
  bool is_leaving = false;    ///< Its own actor has ended.
  bool has_awake_threads = false;
  std::uint64_t omitted_activity = 0;  ///< Of the idle mailboxes that a crowded node leaves out.
  std::vector<ActorId> unfinished;     ///< What has not finished with this node's messages.
  std::vector<ActorId> asked;          ///< What owes it a reply, which may have been deferred.
  std::vector<MailboxStatus> mailboxes;
};
BATON_MESSAGE(NodeStatus, id, parent, number, spawner, is_leaving, has_awake_threads,
              omitted_activity, unfinished, asked, mailboxes)

/// The node that was asked comes first, and each process after its parent.
using Survey = std::vector<NodeStatus>;

/// Each node does what concerns its own mailboxes before it answers.
struct SurveyRequest {
  std::chrono::nanoseconds patience{};  ///< For the answers of its children.
  bool is_for_all = false;              ///< Every actor is winding down,
  std::vector<ActorId> wind_down;       ///< or these are.
  bool recheck = false;
  std::vector<ActorId> lift;  ///< See `lift_bounds`.
  std::vector<ActorId> cut;
  std::vector<ActorId> stop;
  std::vector<ActorId> kill;
};
BATON_MESSAGE(SurveyRequest, patience, is_for_all, wind_down, recheck, lift, cut, stop, kill)

/// A survey, with ways to look things up in it.
class ProcessTree {
 public:
  ProcessTree() = default;
  explicit ProcessTree(Survey survey) : nodes_(std::move(survey)) {
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      const NodeStatus& each = nodes_[index];
      index_.emplace(each.id, index);
      if (index == 0) continue;
      branches_.emplace(each.id, each.parent == root().id ? each.id : branch_of(each.parent));
    }
  }

  [[nodiscard]] const Survey& nodes() const noexcept { return nodes_; }
  [[nodiscard]] const NodeStatus& root() const { return nodes_.front(); }

  /// Null for what is outside the tree, or has ended.
  [[nodiscard]] const NodeStatus* node(std::uint64_t id) const {
    const auto found = index_.find(id);
    return found == index_.end() ? nullptr : &nodes_[found->second];
  }

  [[nodiscard]] const MailboxStatus* find(ActorId id) const {
    const NodeStatus* home = node(id.node);
    if (home == nullptr) return nullptr;
    const auto found = std::ranges::lower_bound(home->mailboxes, id, {}, &MailboxStatus::id);
    return found != home->mailboxes.end() && found->id == id ? &*found : nullptr;
  }

  /// The child of the root that `node` is, or is below. Zero for any other.
  [[nodiscard]] std::uint64_t branch_of(std::uint64_t node) const {
    const auto found = branches_.find(node);
    return found == branches_.end() ? 0 : found->second;
  }

  /// Whether `id` is still there, or the process that was spawned for it is.
  [[nodiscard]] bool has(ActorId id) const {
    return find(id) != nullptr || (id.number == Mailbox::kHosted && branch_of(id.node) != 0);
  }

  /// Whether `id` has ended, and stands for its process, which has yet to exit.
  [[nodiscard]] bool is_exiting(ActorId id) const {
    const NodeStatus* home = node(id.node);
    return home != nullptr && home->is_leaving && id.number == Mailbox::kHosted;
  }

  void for_each(auto visit) const {
    for (const NodeStatus& node : nodes_) {
      for (const MailboxStatus& mailbox : node.mailboxes) visit(mailbox);
    }
  }

 private:
  Survey nodes_;
  std::map<std::uint64_t, std::size_t> index_;
  std::map<std::uint64_t, std::uint64_t> branches_;
};

}  // namespace baton::detail
