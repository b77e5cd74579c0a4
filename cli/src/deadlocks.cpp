// An actor takes no message until its handler's waits are over, so a cycle of those is a deadlock.
// One with a wait for room is not: the nodes break that themselves.

#include <algorithm>
#include <map>
#include <utility>

#include "cli/src/overview.hpp"

namespace baton::cli {
namespace {

using Edges = std::vector<std::vector<std::size_t>>;

bool holds_up(const Overview::Mailbox& waiter, const Wait& wait) {
  if (wait.kind == Wait::Kind::forward) return true;
  // Any of several handlers would free a slot by finishing.
  const auto alike = std::ranges::count(waiter.waits, wait.target, &Wait::target);
  return wait.kind != Wait::Kind::room && waiter.full_for >= Wait::kSettled &&
         std::cmp_greater_equal(alike, waiter.handlers);
}

Edges edges_of(const std::vector<Overview::Mailbox>& mailboxes) {
  std::map<ActorId, std::size_t> indices;
  for (std::size_t index = 0; const auto& one : mailboxes)
    indices[{one.node, one.number}] = index++;
  Edges edges;
  for (const auto& waiter : mailboxes) {
    auto& targets = edges.emplace_back();
    for (const Wait& wait : waiter.waits) {
      const auto target = indices.find(wait.target);
      if (target != indices.end() && holds_up(waiter, wait)) {
        targets.push_back(target->second);
      }
    }
  }
  return edges;
}

}  // namespace

std::vector<Overview::Cycle> find_deadlocks(const std::vector<Overview::Mailbox>& mailboxes) {
  auto edges = edges_of(mailboxes);  // A depth-first search uses each up.
  std::vector<bool> is_on_path(edges.size());
  std::vector<Overview::Cycle> cycles;
  for (std::size_t start = 0; start < edges.size(); ++start) {
    std::vector path{start};
    is_on_path[start] = true;
    while (!path.empty()) {
      auto& targets = edges[path.back()];
      if (targets.empty()) {
        is_on_path[path.back()] = false;
        path.pop_back();
        continue;
      }
      const auto next = targets.back();
      targets.pop_back();
      if (is_on_path[next]) {
        cycles.emplace_back(std::ranges::find(path, next), path.end());
        for (const auto member : cycles.back()) edges[member].clear();
      } else {
        is_on_path[next] = true;
        path.push_back(next);
      }
    }
  }
  return cycles;
}

}  // namespace baton::cli
