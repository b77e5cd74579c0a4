// Each method's rate and latency, from the difference between two surveys.

#include <algorithm>
#include <map>
#include <tuple>

#include "cli/src/overview.hpp"

namespace baton::cli {
namespace {

using detail::Durations;

Durations durations_since(Durations now, const Durations& earlier) {
  if (earlier.calls > now.calls) return now;
  now.calls -= earlier.calls;
  now.nanoseconds -= earlier.nanoseconds;
  for (const auto& [bucket, count] : earlier.buckets) now.buckets[bucket] -= count;
  return now;
}

Seconds percentile_99(const Durations& durations) {
  std::uint64_t left = durations.calls - (durations.calls / 100);
  for (const auto& [bucket, count] : durations.buckets) {
    if (count >= left) return std::chrono::nanoseconds(Durations::middle_of(bucket));
    left -= count;
  }
  return {};
}

void set_figures(Overview::Method& method, const Durations& recent, Seconds elapsed) {
  const auto calls = static_cast<double>(recent.calls);
  if (elapsed.count() > 0) method.rate = calls / elapsed.count();
  if (recent.calls == 0) return;
  method.mean = Seconds(std::chrono::nanoseconds(recent.nanoseconds)) / calls;
  method.p99 = percentile_99(recent);
}

}  // namespace

void add_methods(Overview& overview, const Overview& earlier) {
  std::map<NodeId, const Snapshot*> snapshots;
  for (const auto& node : earlier.nodes) {
    if (node.state == NodeStatus::State::running) snapshots[node.node] = &node.snapshot;
  }
  std::map<std::tuple<NodeId, std::uint64_t, std::string_view>, const Overview::Method*> known;
  for (const auto& mailbox : earlier.mailboxes) {
    for (const auto& method : mailbox.methods) {
      known[{mailbox.node, mailbox.number, method.name}] = &method;
    }
  }
  std::map<ActorId, Overview::Mailbox*> mailboxes;
  for (auto& mailbox : overview.mailboxes) mailboxes[{mailbox.node, mailbox.number}] = &mailbox;

  for (const auto& node : overview.nodes) {
    const Snapshot* before = snapshots[node.node];
    for (const Snapshot::Method& seen : node.snapshot.methods) {
      Overview::Mailbox* mailbox = mailboxes[{node.node, seen.mailbox}];
      if (mailbox == nullptr) continue;
      const Overview::Method* last = known[{node.node, seen.mailbox, seen.name}];
      auto& method =
          mailbox->methods.emplace_back(last != nullptr ? *last : Overview::Method{seen.name});
      const auto recent = durations_since(seen.durations, method.durations);
      method.durations = seen.durations;
      // One that is new to the list may have been left out of it.
      if (before == nullptr || (last == nullptr && before->omitted != 0)) continue;
      set_figures(method, recent, node.snapshot.time - before->time);
    }
  }
}

}  // namespace baton::cli
