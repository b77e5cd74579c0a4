#include "actors/src/wind_down/replay_loops.hpp"

#include <algorithm>
#include <optional>

namespace baton::detail {
namespace {

/// A job that makes fewer calls, or ends sooner, is not taken for a loop.
constexpr std::chrono::seconds kShortestLoop{2};
constexpr std::uint64_t kFewestCallsOfALoop = 10;

bool works_for_others(const MailboxStatus& mailbox) {
  return mailbox.is_server || mailbox.kind == MailboxStatus::Kind::supervisor;
}

/// A sum that changes when `caller` takes another message, or its replays are used from the other
/// side. None if its calls may matter even so.
std::optional<std::uint64_t> use_made_of(const MailboxStatus& caller, const ProcessTree& tree,
                                         const Scope& scope) {
  if (caller.backlog > 1) return std::nullopt;  // Its next message may be the one to use them.
  std::uint64_t sum = (caller.taken + 1) * filter_bits(caller.id);
  for (const ActorId id : caller.inserts_into) {
    const MailboxStatus* replay = tree.find(id);
    if (replay == nullptr || !scope.has(id)) return std::nullopt;  // It can be sampled later.
    sum += replay->samples;
  }
  for (const ActorId id : caller.samples_from) {
    const MailboxStatus* replay = tree.find(id);
    if (replay == nullptr) return std::nullopt;
    sum += replay->inserts;
  }
  return sum;
}

/// A sum that changes with all that happens but the calls to replays. None if more is under way.
std::optional<std::uint64_t> activity_beside(const std::vector<const MailboxStatus*>& callers,
                                             const ProcessTree& tree, const Scope& scope,
                                             const Assessment& seen) {
  const auto is_other = [](const MailboxStatus* each) {
    return each->replay_calls == 0 && !works_for_others(*each);
  };
  if (callers.empty() || std::ranges::any_of(seen.busy, is_other)) return std::nullopt;
  std::uint64_t sum = 0;
  for (const MailboxStatus* caller : callers) {
    const auto use = use_made_of(*caller, tree, scope);
    if (!use) return std::nullopt;
    sum += *use;
  }
  for (const NodeStatus& node : tree.nodes()) {
    if (scope.has_node(node.id)) sum += node.omitted_activity;
  }
  tree.for_each([&](const MailboxStatus& each) {
    const auto has_sent = [&](const MailboxStatus* from) { return from->has_sent_to(each.id); };
    if (is_other(&each) && (scope.has(each.id) || std::ranges::any_of(callers, has_sent))) {
      sum += each.activity * filter_bits(each.id);
    }
  });
  return sum;
}

}  // namespace

std::vector<ActorId> ReplayLoops::find(const ProcessTree& tree, const Scope& scope,
                                       const Assessment& seen, Deadline now) {
  std::vector<const MailboxStatus*> callers;
  tree.for_each([&](const MailboxStatus& each) {
    if (each.replay_calls != 0 && scope.has(each.id)) callers.push_back(&each);
  });
  const auto activity = activity_beside(callers, tree, scope, seen);
  if (!activity || std::exchange(other_activity_, *activity) != *activity) first_calls_.clear();
  if (!activity) return {};
  if (first_calls_.empty()) unchanged_since_ = now;

  std::vector<ActorId> loops;
  bool is_sure = now - unchanged_since_ >= kShortestLoop;
  for (const MailboxStatus* each : callers) {
    const auto first = first_calls_.try_emplace(each->id, each->replay_calls).first->second;
    if (each->replay_calls >= first + kFewestCallsOfALoop) {
      loops.push_back(each->id);
    } else if (std::ranges::count(seen.busy, each) != 0) {
      is_sure = false;
    }
  }
  return is_sure ? loops : std::vector<ActorId>();
}

}  // namespace baton::detail
