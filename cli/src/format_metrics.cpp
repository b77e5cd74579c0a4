#include <fmt/core.h>

#include <array>
#include <map>

#include "baton/detail/text.hpp"
#include "cli/src/formats.hpp"

namespace baton::cli {
namespace {

/// As in the terminal, which leaves only UTF-8 and no line breaks, and then as the format wants.
std::string label(std::string_view name, std::string_view value) {
  auto text = fmt::format("{}=\"", name);
  for (const char byte : detail::printable(value)) {
    if (byte == '\\' || byte == '"') text += '\\';
    text += byte;
  }
  return text + '"';
}

std::string node_labels(NodeId node, pid_t pid, std::string_view prefix = "") {
  return fmt::format(R"({0}node="{1}",{0}pid="{2}")", prefix, node_text(node), pid);
}

/// Takes samples in any order, and gives each metric's together, as the format wants.
class Exposition {
 public:
  /// A metric whose name ends in `_total` is a counter, and any other a gauge.
  void add(std::string_view name, std::string_view help, std::string_view labels, auto value) {
    std::string& text = metrics_[name];
    if (text.empty()) {
      text = fmt::format("# HELP baton_{0} {1}\n# TYPE baton_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    }
    text += labels.empty() ? fmt::format("baton_{} {}\n", name, +value)
                           : fmt::format("baton_{}{{{}}} {}\n", name, labels, +value);
  }

  [[nodiscard]] std::string to_text() const {
    std::string all;
    for (const auto& [name, text] : metrics_) all += text;
    return all;
  }

 private:
  std::map<std::string_view, std::string> metrics_;
};

struct StatMetric {
  std::string_view counter;
  std::string_view name;
  std::string_view help;
};

constexpr std::array<StatMetric, 13> kStatMetrics{{
    {"actors", "node_actors", "Actors running in the node."},
    {"blocked_actors", "node_blocked_actors", "Its actors that wait for room in a mailbox."},
    {"stalled_actors", "node_stalled_actors", "Actors that finish none of its messages."},
    {"deadlocks", "node_deadlocks_total", "Deadlocks that its actors or threads have been in."},
    {"peers", "node_peers", "Nodes that it has a link to."},
    {"live_blocks", "node_live_blocks", "Blocks of its pools that some process holds."},
    {"borrowed_blocks", "node_borrowed_blocks", "Tensors of other processes that it holds."},
    {"pinned_bytes", "node_pinned_bytes", "Memory of dead nodes that it keeps from being freed."},
    {"messages_dropped", "node_dropped_total", "Messages that made way for newer ones."},
    {"messages_lost", "node_lost_total", "Messages that were accepted and never handled."},
    {"asks_expired", "node_expired_total",
     "Asks that were not run, for their deadline had passed."},
    {"failures_unread", "node_unread_failures_total", "Failures that nobody read."},
    {"restarts", "node_restarts_total", "Restarts by its supervisors and pipelines."},
}};

void expose(Exposition& out, const Overview::Node& node) {
  const auto labels = node_labels(node.node, node.process.pid);
  const auto named = labels + ',' + label("name", node.process.name);
  out.add("node_up", "Whether the node answered.", named, node.state == NodeStatus::State::running);
  out.add("node_stopped", "Whether a signal or a debugger has stopped it.", named,
          node.state == NodeStatus::State::stopped);
  if (node.state != NodeStatus::State::running) return;

  for (const auto& [counter, name, help] : kStatMetrics) {
    out.add(name, help, labels, node.snapshot.counter(counter));
  }
  out.add("node_omitted", "Entries that did not fit in its answer.", labels, node.snapshot.omitted);
  for (const auto& [reason, count, bytes] : node.snapshot.copies) {
    const auto why = labels + ',' + label("reason", reason);
    out.add("copies_total", "Copies of tensors.", why, count);
    out.add("copied_bytes_total", "Tensor bytes copied.", why, bytes);
  }
  for (const auto& [memory, used, reserved, budget] : node.snapshot.pools) {
    const auto where = labels + ',' + label("memory", memory);
    out.add("pool_used_bytes", "In blocks that some process holds.", where, used);
    out.add("pool_reserved_bytes", "Taken from the system or the driver.", where, reserved);
    out.add("pool_budget_bytes", "The most that the pool may take.", where, budget);
  }
}

void expose(Exposition& out, const Overview::Mailbox& mailbox) {
  const auto labels =
      fmt::format(R"({},number="{}",kind="{}",{})", node_labels(mailbox.node, mailbox.pid),
                  mailbox.number, to_string(mailbox.kind), label("name", mailbox.name));
  out.add("mailbox_queued", "Messages that wait in the mailbox.", labels, mailbox.queued);
  out.add("mailbox_capacity", "How many may wait, from each node.", labels, mailbox.capacity);
  out.add("mailbox_taken_total", "Messages taken out of it.", labels, mailbox.taken);
  out.add("mailbox_dropped_total", "Messages that made way in it.", labels, mailbox.dropped);
  if (mailbox.kind == Snapshot::Mailbox::Kind::supervised) {
    out.add("actor_restarts_total", "Restarts of a supervised child.", labels, mailbox.restarts);
  }
  if (mailbox.kind != Snapshot::Mailbox::Kind::actor) return;
  out.add("actor_occupied_seconds", "How long the actor has been at its current message.", labels,
          mailbox.occupied_for().value_or(Seconds()).count());
  out.add("actor_stalled", "Whether that is past stall_after, or it is deadlocked.", labels,
          mailbox.state >= Overview::Mailbox::State::stalled);
}

void expose(Exposition& out, const Overview::Holding& holding) {
  const auto labels = fmt::format("{},{},{}", node_labels(holding.holder.node, holding.holder.pid),
                                  node_labels(holding.owner.node, holding.owner.pid, "owner_"),
                                  label("memory", holding.memory));
  out.add("held_bytes", "Tensor bytes of the owner's that the node holds.", labels, holding.bytes);
  if (!holding.pinned_bytes) return;
  out.add("pinned_bytes", "A dead owner's memory that the node keeps from being freed.", labels,
          *holding.pinned_bytes);
}

}  // namespace

std::string as_metrics(const Overview& overview) {
  Exposition out;
  out.add("nodes", "Nodes that were found.", "", overview.nodes.size());
  out.add("deadlocks", "Cycles of actors that wait for each other.", "", overview.deadlocks.size());
  for (const auto& node : overview.nodes) expose(out, node);
  for (const auto& mailbox : overview.mailboxes) expose(out, mailbox);
  for (const auto& holding : overview.holdings) expose(out, holding);
  return out.to_text();
}

}  // namespace baton::cli
