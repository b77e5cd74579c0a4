#include "cli/src/overview.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

namespace baton::cli {
namespace {

using detail::enumerator_name;
using Kind = Snapshot::Mailbox::Kind;
using State = Overview::Mailbox::State;

State state_of(const Overview::Mailbox& mailbox, std::chrono::nanoseconds stall_after) {
  if (mailbox.kind == Kind::supervised && mailbox.waits.empty()) return State::restarting;
  if (!mailbox.occupied_for()) return mailbox.queued != 0 ? State::ready : State::idle;
  const bool needs_room = std::ranges::count(mailbox.waits, Wait::Kind::room, &Wait::kind) != 0;
  const bool is_outbox_full = needs_room && !mailbox.in_handler;
  if ((is_outbox_full ? mailbox.age : mailbox.full_for) >= stall_after) return State::stalled;
  if (mailbox.waits.empty()) return State::busy;
  return needs_room ? State::blocked : State::waiting;
}

/// How much each mailbox had taken in an earlier survey.
class Baseline {
 public:
  explicit Baseline(const Overview& earlier) {
    for (const auto& node : earlier.nodes) {
      if (node.state == NodeStatus::State::running) times_[node.node] = node.snapshot.time;
    }
    for (const auto& one : earlier.mailboxes) taken_[{one.node, one.number}] = one.taken;
  }

  [[nodiscard]] std::optional<double> rate(const Overview::Mailbox& mailbox,
                                           std::chrono::nanoseconds now) const {
    const auto taken = taken_.find({mailbox.node, mailbox.number});
    if (taken == taken_.end() || taken->second > mailbox.taken) return std::nullopt;
    const Seconds elapsed = now - times_.at(mailbox.node);
    if (elapsed.count() <= 0) return std::nullopt;
    return static_cast<double>(mailbox.taken - taken->second) / elapsed.count();
  }

 private:
  std::map<NodeId, std::chrono::nanoseconds> times_;
  std::map<ActorId, std::uint64_t> taken_;
};

void add_mailboxes(Overview::Node& node, const std::map<NodeId, pid_t>& pids,
                   const Baseline& baseline, std::vector<Overview::Mailbox>& mailboxes) {
  std::map<std::uint64_t, std::vector<Overview::Awaited>> waits;
  for (const Wait& wait : node.snapshot.waits) {
    const auto pid = pids.find(wait.target.node);
    waits[wait.waiter].push_back({wait, pid == pids.end() ? 0 : pid->second});
  }
  node.waiting_threads = waits[0];

  std::ranges::sort(node.snapshot.mailboxes, {}, &Snapshot::Mailbox::number);
  for (const Snapshot::Mailbox& seen : node.snapshot.mailboxes) {
    auto& mailbox = mailboxes.emplace_back(Overview::Mailbox{seen, node.node, node.process.pid});
    mailbox.waits = std::move(waits[seen.number]);
    mailbox.state = state_of(mailbox, node.snapshot.stall_after);
    mailbox.rate = baseline.rate(mailbox, node.snapshot.time);
    if (mailbox.rate && seen.kind == Kind::actor) node.rate = node.rate.value_or(0) + *mailbox.rate;
  }
}

}  // namespace

std::optional<Seconds> Overview::Mailbox::occupied_for() const {
  if (kind != Kind::actor || (!in_handler && waits.empty())) return std::nullopt;
  return age;
}

Overview Overview::of(std::vector<NodeStatus> statuses, const Overview& earlier) {
  std::map<NodeId, pid_t> pids;
  for (const NodeStatus& status : statuses) pids[status.node] = status.process.pid;
  const Baseline baseline(earlier);

  Overview overview;
  for (NodeStatus& status : statuses) {
    add_mailboxes(overview.nodes.emplace_back(Node{std::move(status)}), pids, baseline,
                  overview.mailboxes);
  }
  add_methods(overview, earlier);
  overview.deadlocks = find_deadlocks(overview.mailboxes);
  for (const Cycle& cycle : overview.deadlocks) {
    for (const auto index : cycle) overview.mailboxes[index].state = State::deadlocked;
  }
  overview.holdings = find_holdings(overview.nodes);
  return overview;
}

std::string_view to_string(State state) {
  return enumerator_name(std::array{"idle", "ready", "busy", "waiting", "blocked", "restarting",
                                    "stalled", "deadlocked"},
                         state);
}

std::string_view to_string(Kind kind) {
  return enumerator_name(std::array{"internal", "actor", "supervised", "channel"}, kind);
}

std::string_view to_string(Wait::Kind kind) {
  return enumerator_name(std::array{"room", "reply", "end", "memory", "forward", "item"}, kind);
}

std::string node_text(NodeId node) { return fmt::format("{:x}", node); }

}  // namespace baton::cli
