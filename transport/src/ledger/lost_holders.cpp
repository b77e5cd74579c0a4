#include "transport/src/ledger/lost_holders.hpp"

#include <algorithm>

#include "transport/src/fork/forked_child.hpp"
#include "transport/src/peer/peer.hpp"

namespace baton::detail {

void NodeRecord::set_name(std::string_view text) noexcept {
  name = {};
  text.copy(name.data(), name.size());
}

EndedNode EndedNode::of(const Peer& peer) {
  const NodeRecord& record = peer.pool().record();
  const auto name = record.name;
  const bool has_node = record.has_node != 0;
  EndedNode ended{.id = peer.id(),
                  .pid = has_node ? peer.pid() : record.forked_pid.load(),
                  .name = {name.begin(), std::ranges::find(name, '\0')},
                  .has_node = has_node,
                  .has_shut_down = peer.pool().claims().abandoned != 0,
                  .left_cut_streams = record.left_cut_streams != 0};
  for (const std::uint64_t key : record.in_hand) {
    if (key == 0) break;
    ended.in_hand.push_back(key);
  }
  return ended;
}

void LostHolders::note_gone(AccountId account, const Peer& holder) {
  auto ended = EndedNode::of(holder);
  const bool is_in_order = ended.has_shut_down || holder.pool().record().is_idle != 0;
  if (ended.has_node ? is_in_order : !has_lost_gift(holder)) return;
  dead_[account] = std::make_shared<const EndedNode>(std::move(ended));
}

void LostHolders::count(BlockId token, AccountId account, std::int64_t loans) {
  const auto found = dead_.find(account);
  if (found == dead_.end()) return;
  Balance& balance = balances_[token][account];
  balance = {found->second, balance.loans + loans};
  if (balance.loans == 0) balances_[token].erase(account);
}

std::vector<EndedNode> LostHolders::take(BlockId token) {
  std::vector<EndedNode> lost;
  const auto entry = balances_.extract(token);
  if (!entry) return lost;
  for (const auto& [account, balance] : entry.mapped()) {
    if (balance.loans > 0) lost.push_back(*balance.holder);
  }
  return lost;
}

std::vector<std::pair<BlockId, EndedNode>> LostHolders::forget(NodeId holder) {
  std::vector<std::pair<BlockId, EndedNode>> held;
  for (auto& [token, accounts] : balances_) {
    for (auto account = accounts.begin(); account != accounts.end();) {
      const Balance& balance = account->second;
      const bool is_its = balance.holder->id == holder;
      if (is_its && balance.loans > 0) held.emplace_back(token, *balance.holder);
      account = is_its ? accounts.erase(account) : std::next(account);
    }
  }
  std::erase_if(balances_, [](const auto& entry) { return entry.second.empty(); });
  std::erase_if(dead_, [&](const auto& entry) { return entry.second->id == holder; });
  // A burst of deaths must not leave its buckets behind.
  if (dead_.empty()) dead_.rehash(0);
  return held;
}

}  // namespace baton::detail
