#include "transport/src/lost_holders.hpp"

#include <algorithm>

#include "transport/src/peer.hpp"

namespace baton::detail {

void NodeRecord::set_name(std::string_view text) noexcept {
  name = {};
  text.copy(name.data(), name.size());
}

EndedNode EndedNode::of(const Peer& peer) {
  const NodeRecord& record = peer.pool().record();
  const auto name = record.name;
  EndedNode ended{.id = peer.id(),
                  .pid = peer.pid(),
                  .name = {name.begin(), std::ranges::find(name, '\0')},
                  .has_shut_down = peer.pool().claims().abandoned != 0,
                  .left_cut_streams = record.left_cut_streams != 0};
  for (const std::uint64_t key : record.in_hand) {
    if (key == 0) break;
    ended.in_hand.push_back(key);
  }
  return ended;
}

void LostHolders::note_gone(SeatId seat, const Peer& holder) {
  auto ended = EndedNode::of(holder);
  if (ended.has_shut_down) return;
  dead_[seat] = std::make_shared<const EndedNode>(std::move(ended));
  order_of_deaths_.push_back(seat);
  if (order_of_deaths_.size() <= kMostSeats) return;
  dead_.erase(order_of_deaths_.front());
  order_of_deaths_.pop_front();
}

void LostHolders::count(BlockId token, SeatId seat, std::int64_t loans) {
  const auto found = dead_.find(seat);
  if (found == dead_.end()) return;
  Balance& balance = balances_[token][seat];
  balance = {found->second, balance.loans + loans};
  if (balance.loans == 0) balances_[token].erase(seat);
}

std::vector<EndedNode> LostHolders::take(BlockId token) {
  std::vector<EndedNode> lost;
  const auto entry = balances_.extract(token);
  if (!entry) return lost;
  for (const auto& [seat, balance] : entry.mapped()) {
    if (balance.loans > 0) lost.push_back(*balance.holder);
  }
  return lost;
}

}  // namespace baton::detail
