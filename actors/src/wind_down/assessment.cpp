#include "actors/src/wind_down/assessment.hpp"

#include <algorithm>
#include <set>

namespace baton::detail {
namespace {

using MailboxKind = MailboxStatus::Kind;
using MailboxState = MailboxStatus::State;

bool is_unfinished(const ProcessTree& tree, std::uint64_t sender, ActorId target) {
  return std::ranges::count(tree.node(sender)->unfinished, target) != 0;
}

/// Whether a thread that has one of its promises may be waiting for an ask. The promise would end
/// with the process.
bool awaits_for_a_promise(const ProcessTree& tree, const MailboxStatus& mailbox) {
  return mailbox.has_promises && mailbox.id.number == Mailbox::kHosted &&
         !tree.node(mailbox.id.node)->asked.empty();
}

/// Follows one member's waits from mailbox to mailbox.
class WaitChain {
 public:
  WaitChain(const ProcessTree& tree, const Scope& scope, const MailboxStatus& first)
      : tree_(tree), scope_(scope), seen_{first.id} {
    follow(first);
  }

  bool ends_in_work = false;
  bool leaves_the_tree = false;
  bool passes_a_waiting_member = false;

 private:
  void follow(const MailboxStatus& from) {
    // An event loop's waits and the futures that it has passed on are listed nowhere, and nor are
    // the callbacks of a handler that has not returned.
    if ((from.awaits.empty() || from.expects_replies) && from.runs_code()) follow_messages_of(from);
    for (const ActorId id : from.awaits) visit(from, id);
    if (!awaits_for_a_promise(tree_, from)) return;
    for (const ActorId id : tree_.node(from.id.node)->asked) visit(from, id);
  }

  void visit(const MailboxStatus& from, ActorId id) {
    if (id == scope_.supervisor() || scope_.excludes(id) || !seen_.insert(id).second) return;
    ends_in_work |= id.number == Mailbox::kSpawnInbox;  // A new process is making its actor.
    if (tree_.node(id.node) == nullptr) {
      leaves_the_tree = true;
      ends_in_work |= is_unfinished(tree_, from.id.node, id);
      return;
    }
    const MailboxStatus* to = tree_.find(id);
    if (to == nullptr) return;
    ends_in_work |=
        to->state == MailboxState::running || to->is_answering || to->kind == MailboxKind::imported;
    passes_a_waiting_member |=
        to->state == MailboxState::waiting && to->runs_code() && scope_.has(id);
    follow(*to);
    // What it has told another may make that feed the channel, or read it.
    if (to->kind == MailboxKind::plain) follow_messages_of(from);
  }

  void follow_messages_of(const MailboxStatus& from) {
    if (from.sent_to == 0) return;
    const NodeStatus& home = *tree_.node(from.id.node);
    for (const auto* targets : {&home.unfinished, &home.asked}) {
      for (const ActorId id : *targets) {
        if (from.has_sent_to(id)) visit(from, id);
      }
    }
    for (const MailboxStatus& other : home.mailboxes) {
      const bool may_reply = other.kind == MailboxKind::imported
                                 ? other.expects_replies
                                 : !scope_.has(other.id) && other.backlog != 0;
      if (may_reply && from.has_sent_to(other.id)) visit(from, other.id);
    }
  }

  const ProcessTree& tree_;
  const Scope& scope_;
  std::set<ActorId> seen_;
};

/// The nodes that have a ref to a member, or to an actor in such a node.
std::set<std::uint64_t> nodes_that_reach_members(const ProcessTree& tree, const Scope& scope) {
  std::set<std::uint64_t> nodes{tree.root().id};
  for (std::size_t known = 0; std::exchange(known, nodes.size()) != nodes.size();) {
    tree.for_each([&](const MailboxStatus& each) {
      const bool passes_on = each.kind != MailboxKind::plain && nodes.contains(each.id.node) &&
                             (each.sent_to != 0 || each.backlog != 0 || !each.awaits.empty());
      if (scope.has(each.id) || passes_on) nodes.insert(each.holders.begin(), each.holders.end());
    });
  }
  return nodes;
}

std::vector<const MailboxStatus*> find_intermediaries(const ProcessTree& tree, const Scope& scope) {
  const auto reaching = nodes_that_reach_members(tree, scope);
  std::vector<const MailboxStatus*> senders;
  std::vector<const MailboxStatus*> others;
  tree.for_each([&](const MailboxStatus& each) {
    if (each.id == scope.supervisor() || scope.excludes(each.id)) return;
    if (scope.has(each.id)) return senders.push_back(&each);
    if (reaching.contains(each.id.node)) others.push_back(&each);
  });

  // One that is at work counts only if that may be for a sender: between nodes, the flows say.
  std::vector<const MailboxStatus*> found;
  for (std::size_t next = 0; next < senders.size(); ++next) {
    const MailboxStatus& from = *senders[next];
    std::erase_if(others, [&](const MailboxStatus* to) {
      const bool forwards = !from.runs_code() && std::ranges::count(from.awaits, to->id) != 0;
      if (!forwards && !from.has_sent_to(to->id)) return false;
      if (to->state == MailboxState::running && from.id.node != to->id.node &&
          !is_unfinished(tree, from.id.node, to->id)) {
        return false;
      }
      senders.push_back(to);
      found.push_back(to);
      return true;
    });
  }
  return found;
}

/// Whether a supervised child has ended with mail left, and its supervisor has yet to hear of that.
bool awaits_restart(const ProcessTree& tree, const MailboxStatus& mailbox) {
  if (mailbox.kind != MailboxKind::supervised || mailbox.awaits.empty()) return false;
  const ActorId incarnation = mailbox.awaits.front();
  return tree.find(incarnation) == nullptr &&
         (mailbox.backlog != 0 || is_unfinished(tree, mailbox.id.node, incarnation));
}

bool is_held_outside(const ProcessTree& tree, const MailboxStatus& mailbox) {
  return std::ranges::any_of(mailbox.holders,
                             [&](std::uint64_t node) { return tree.node(node) == nullptr; });
}

bool is_at_work(const ProcessTree& tree, const MailboxStatus& mailbox) {
  return mailbox.state == MailboxState::running || mailbox.is_answering ||
         awaits_restart(tree, mailbox);
}

/// A receiver that has not been used yet has no mailbox to wait for.
bool is_unclaimed(const ProcessTree& tree, const MailboxStatus& mailbox) {
  return !mailbox.runs_code() && mailbox.awaits.empty() && is_held_outside(tree, mailbox);
}

}  // namespace

Assessment::Assessment(const ProcessTree& tree, const Scope& scope) {
  for (const NodeStatus& node : tree.nodes()) {
    has_bystanders |= node.has_awake_threads;
    if (scope.has_node(node.id)) activity += node.id + node.omitted_activity;
  }

  std::vector<ActorId> dependent;
  bool lacks_room = false;
  tree.for_each([&](const MailboxStatus& each) {
    has_bystanders |= is_held_outside(tree, each);
    if (!scope.has(each.id)) {
      has_bystanders |= each.state == MailboxState::running && each.id != scope.supervisor() &&
                        !scope.excludes(each.id);
      return;
    }
    activity += (each.activity + 1) * (filter_bits(each.id) | 1);
    if (is_at_work(tree, each)) return busy.push_back(&each);
    const bool is_idle = each.state == MailboxState::idle && !each.is_cuttable;
    const bool expects_replies = each.expects_replies || awaits_for_a_promise(tree, each);
    if (is_idle && !(expects_replies && each.runs_code())) return;

    const WaitChain chain(tree, scope, each);
    if (chain.ends_in_work || is_unclaimed(tree, each)) return busy.push_back(&each);
    if (is_idle) return;
    // An unread channel holds up only a process that is waiting to hand its items over.
    if (!each.runs_code() && !each.is_cuttable && !tree.node(each.id.node)->is_leaving) return;
    lacks_room |= each.awaits_room;
    has_rechecked &= each.has_rechecked;
    has_bystanders |= chain.leaves_the_tree;
    (chain.passes_a_waiting_member ? dependent : blocked).push_back(each.id);
  });
  if (blocked.empty()) {
    blocked = std::move(dependent);
    has_bystanders |= lacks_room;  // The node itself breaks a cycle of full mailboxes.
  }
  if (!scope.is_all()) intermediaries = find_intermediaries(tree, scope);
}

bool BacklogMarks::have_fallen(const ProcessTree& tree, const Scope& scope, Deadline now) {
  // Work may pass through this many actors that each take all of their time. A channel that is new
  // after the first of them is one of a loop's.
  constexpr int kLongestChain = 10;
  const auto age = now - start_;
  tree.for_each([&](const MailboxStatus& each) {
    if (each.backlog == 0 || !scope.has(each.id)) return;
    if (age / (each.runs_code() ? kLongestChain : 1) < limit_)
      marks_.try_emplace(each.id, Mark{now});
  });

  bool any = false;
  for (auto& [id, mark] : marks_) {
    const MailboxStatus* mailbox = tree.find(id);
    const std::uint64_t backlog = mailbox != nullptr ? mailbox->backlog : 0;
    if (backlog > mark.highest && now - mark.set_at < limit_) mark.highest = mark.lowest = backlog;
    any |= backlog < mark.lowest;
    mark.lowest = std::min(mark.lowest, backlog);
  }
  return any;
}

}  // namespace baton::detail
