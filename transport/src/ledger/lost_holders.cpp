#include "transport/src/ledger/lost_holders.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>

#include "baton/detail/parse_number.hpp"
#include "transport/src/peer/peer.hpp"

namespace baton::detail {
namespace {

/// The wait status of a process that is exiting or a zombie, and 0 for one that runs.
std::optional<int> status_before_reaping(std::uint32_t pid) {
  constexpr std::size_t kExitCodeField = 52;  // See proc_pid_stat(5).
  constexpr std::size_t kFirstFieldAfterName = 3;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
  if (fields.size() <= kExitCodeField - kFirstFieldAfterName) return std::nullopt;
  if (fields.front() == "X") return std::nullopt;
  const bool is_stopped = fields.front() == "T" || fields.front() == "t";  // The code is a signal.
  return is_stopped ? 0 : parse_number<int>(fields[kExitCodeField - kFirstFieldAfterName]);
}

/// Linux keeps it for a pidfd from 6.15 on. The headers may be older: see `PIDFD_GET_INFO`.
std::optional<int> status_after_reaping(const Fd& process) {
  constexpr std::uint64_t kExitInfo = 8;
  struct Info {
    std::uint64_t mask = kExitInfo;
    std::uint64_t cgroup = 0;
    std::array<std::uint32_t, 11> ids{};
    std::int32_t status = 0;
  } info;
  if (::ioctl(process.get(), _IOWR(0xFF, 11, Info), &info) != 0) return std::nullopt;
  return (info.mask & kExitInfo) != 0 ? std::optional(info.status) : std::nullopt;
}

/// Whether the forked child that `holder` stands for, whose peer socket has hung up, has lost its
/// gift. Not if it has exited with 0, or has called `exec`.
bool has_lost_gift(const Peer& holder) {
  const NodeRecord& record = holder.pool().record();
  const NodeRecord::Gift gift = record.gift;
  if (gift == NodeRecord::Gift::none) return false;
  const std::uint32_t pid = record.forked_pid;
  if (pid == 0) return true;  // The child writes it before `fork` returns there.
  auto status = status_before_reaping(pid);
  if (const auto process = holder.process()) {
    if (const auto reaped = status_after_reaping(*process)) status = reaped;
  }
  return status ? *status != 0 : gift == NodeRecord::Gift::certain;
}

}  // namespace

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
