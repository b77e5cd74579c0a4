// An owner's ledger knows what is held of its pool even by a stopped process, and what is still on
// its way there. So a holder's own word is taken only for an owner that has not answered.

#include <algorithm>
#include <map>
#include <tuple>

#include "cli/src/overview.hpp"

namespace baton::cli {

std::vector<Overview::Holding> find_holdings(const std::vector<Overview::Node>& nodes) {
  std::map<NodeId, const Overview::Node*> by_id;
  for (const auto& node : nodes) by_id[node.node] = &node;
  const auto party = [&](NodeId id, std::uint32_t claimed_pid) -> Overview::Party {
    const auto found = by_id.find(id);
    if (found == by_id.end()) return {id, static_cast<pid_t>(claimed_pid)};
    return {id, found->second->process.pid, found->second->process.name};
  };
  const auto has_answered = [&](NodeId id) {
    return by_id.contains(id) && by_id.at(id)->state == NodeStatus::State::running;
  };

  std::map<std::tuple<NodeId, NodeId, std::string>, Overview::Holding> all;
  const auto entry = [&](const Overview::Party& holder, const Overview::Party& owner,
                         const Snapshot::Share& share, std::uint64_t bytes) -> Overview::Holding& {
    return all
        .try_emplace({holder.node, owner.node, share.memory},
                     Overview::Holding{holder, owner, share.memory, share.blocks, bytes})
        .first->second;
  };
  for (const auto& node : nodes) {
    const auto self = party(node.node, 0);
    for (const auto& share : node.snapshot.lent) {
      entry(party(share.node, share.pid), self, share, share.bytes);
    }
    for (const auto& share : node.snapshot.borrowed) {
      if (!has_answered(share.node)) entry(self, party(share.node, share.pid), share, share.bytes);
    }
    for (const auto& share : node.snapshot.pinned) {
      entry(self, party(share.node, share.pid), share, 0).pinned_bytes = share.bytes;
    }
  }

  std::vector<Overview::Holding> holdings;
  holdings.reserve(all.size());
  for (auto& [key, holding] : all) holdings.push_back(std::move(holding));
  std::ranges::sort(holdings, std::greater(), [](const Overview::Holding& holding) {
    return std::tuple(holding.pinned_bytes.value_or(holding.bytes), -holding.holder.pid,
                      -holding.owner.pid);
  });
  return holdings;
}

}  // namespace baton::cli
