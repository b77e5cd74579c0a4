#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <tuple>

#include "baton/detail/text.hpp"
#include "baton/options.hpp"
#include "cli/src/formats.hpp"
#include "cli/src/table.hpp"

namespace baton::cli {
namespace {

using detail::format_bytes;

constexpr std::size_t kMostCommandBytes = 60;

std::string pid_text(pid_t pid) { return pid == 0 ? "?" : std::to_string(pid); }

std::string count_text(std::uint64_t count) { return count == 0 ? "-" : std::to_string(count); }

std::string bytes_text(std::uint64_t bytes) { return bytes == 0 ? "-" : format_bytes(bytes); }

std::string rate_text(std::optional<double> rate) {
  if (!rate || *rate == 0) return "-";
  if (*rate >= 1e6) return fmt::format("{:.2f}M", *rate / 1e6);
  if (*rate >= 1e4) return fmt::format("{:.0f}k", *rate / 1e3);
  return fmt::format("{:.{}f}", *rate, *rate < 10 ? 1 : 0);
}

std::string duration_text(std::optional<Seconds> duration) {
  if (!duration) return "";
  const auto seconds = static_cast<std::int64_t>(duration->count());
  if (seconds >= 3600) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  if (seconds >= 60) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{:.1f}s", duration->count());
}

std::string latency_text(Seconds latency) {
  const double seconds = latency.count();
  if (seconds >= 1) return fmt::format("{:.2f}s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f}ms", seconds * 1e3)
                         : fmt::format("{:.1f}us", seconds * 1e6);
}

/// Without the program's folder, and cut between two characters.
std::string command_text(std::string command) {
  command.erase(0, command.rfind('/', command.find(' ')) + 1);
  if (command.size() <= kMostCommandBytes) return command;
  auto end = kMostCommandBytes;
  while (end != 0 && (static_cast<unsigned char>(command[end]) & 0xC0U) == 0x80U) --end;
  return command.substr(0, end) + "...";
}

std::string actor_text(const std::string& name, pid_t pid) {
  return fmt::format("{} ({})", detail::in_quotes(name), pid_text(pid));
}

std::string wait_text(const Overview::Awaited& wait) {
  if (wait.kind == Wait::Kind::memory) return "room in a pool";
  return fmt::format("{} {}", awaited_phrase(wait.kind), actor_text(wait.name, wait.pid));
}

std::string waits_text(const std::vector<Overview::Awaited>& waits) {
  if (waits.empty()) return "";
  return wait_text(waits.front()) +
         (waits.size() > 1 ? fmt::format(", and {} more", waits.size() - 1) : "");
}

std::string running_text(const Overview::Mailbox& mailbox) {
  return mailbox.method + (mailbox.handlers > 1 ? fmt::format(" +{}", mailbox.handlers - 1) : "");
}

std::string party_text(const Overview::Party& party) {
  return pid_text(party.pid) + (party.name.empty() ? "" : " " + party.name);
}

auto urgency(const Overview::Node& node) {
  return std::tuple(node.state != NodeStatus::State::running, node.rate.value_or(0));
}

auto urgency(const Overview::Mailbox& mailbox) {
  using State = Overview::Mailbox::State;
  return std::tuple(mailbox.state >= State::restarting ? mailbox.state : State::idle,
                    mailbox.rate.value_or(0), mailbox.queued, mailbox.state);
}

template <class T>
std::vector<std::reference_wrapper<const T>> in_order(const std::vector<T>& rows, Order order) {
  std::vector<std::reference_wrapper<const T>> ordered(rows.begin(), rows.end());
  if (order == Order::pressing_first) {
    std::ranges::sort(ordered, std::greater(),
                      [&](const T& row) { return std::pair(urgency(row), rows.data() - &row); });
  }
  return ordered;
}

Table alert_table(const Overview& overview) {
  Table table{"ALERT", ""};
  for (const auto& cycle : overview.deadlocks) {
    std::vector<std::string> names;
    names.reserve(cycle.size());
    for (const auto index : cycle) {
      names.push_back(actor_text(overview.mailboxes[index].name, overview.mailboxes[index].pid));
    }
    table.add({"deadlock", fmt::format("{} -> {}", fmt::join(names, " -> "), names.front())});
  }
  for (const auto& node : overview.nodes) {
    const auto who = actor_text(node.process.name, node.process.pid);
    if (node.state != NodeStatus::State::running) {
      table.add({std::string(to_string(node.state)), who + ": " + node.fault});
    } else if (node.snapshot.omitted != 0) {
      table.add({"partial", fmt::format("{}: {} entries did not fit in its answer", who,
                                        node.snapshot.omitted)});
    }
  }
  return table;
}

Table node_table(const Overview& overview, Order order) {
  Table table{">PID",      "NAME",     "STATE",   ">ACTORS", ">MSG/S",
              ">RESTARTS", ">DROPPED", ">IN USE", ">POOL",   "COMMAND"};
  for (const Overview::Node& node : in_order(overview.nodes, order)) {
    const Snapshot& snapshot = node.snapshot;
    table.add({pid_text(node.process.pid), node.process.name, std::string(to_string(node.state)),
               count_text(snapshot.counter("actors")), rate_text(node.rate),
               count_text(snapshot.counter("restarts")),
               count_text(snapshot.counter("messages_dropped")),
               bytes_text(snapshot.counter("live_bytes")),
               bytes_text(snapshot.counter("pool_bytes")), command_text(node.command)});
  }
  return table;
}

Table mailbox_table(const Overview& overview, Order order) {
  Table table{">PID",   "NAME",   "KIND",   "STATE",     "METHOD",   ">FOR",
              ">QUEUE", ">MSG/S", ">TAKEN", ">RESTARTS", ">DROPPED", "WAITS FOR"};
  for (const Overview::Mailbox& mailbox : in_order(overview.mailboxes, order)) {
    const bool is_quiet = mailbox.queued == 0 && mailbox.rate.value_or(0) == 0;
    if (mailbox.kind == Snapshot::Mailbox::Kind::internal && is_quiet) continue;
    const bool is_bounded = mailbox.capacity < SpawnOptions::kMaxMailbox;
    table.add({pid_text(mailbox.pid), mailbox.name, std::string(to_string(mailbox.kind)),
               std::string(to_string(mailbox.state)), running_text(mailbox),
               duration_text(mailbox.occupied_for()),
               std::to_string(mailbox.queued) +
                   (is_bounded ? "/" + std::to_string(mailbox.capacity) : ""),
               rate_text(mailbox.rate), count_text(mailbox.taken), count_text(mailbox.restarts),
               count_text(mailbox.dropped), waits_text(mailbox.waits)});
  }
  for (const auto& node : overview.nodes) {
    for (const auto& wait : node.waiting_threads) {
      table.add({pid_text(node.process.pid), "", "thread", "waiting", "", "", "", "", "", "", "",
                 wait_text(wait)});
    }
  }
  return table;
}

/// Those that take the most time first.
Table method_table(const Overview& overview) {
  std::multimap<double, std::vector<std::string>, std::greater<>> rows;
  for (const auto& mailbox : overview.mailboxes) {
    for (const auto& method : mailbox.methods) {
      if (!method.mean || !method.p99) continue;
      rows.insert({method.rate.value_or(0) * method.mean->count(),
                   {pid_text(mailbox.pid), mailbox.name, method.name, rate_text(method.rate),
                    latency_text(*method.mean), latency_text(*method.p99)}});
    }
  }
  Table table{">PID", "ACTOR", "METHOD", ">CALLS/S", ">MEAN", ">P99"};
  for (auto& [load, row] : rows) table.add(std::move(row));
  return table;
}

Table holding_table(const Overview& overview) {
  Table table{"HOLDER", "OWNER", "MEMORY", ">BLOCKS", ">BYTES", ">PINS"};
  for (const auto& holding : overview.holdings) {
    const auto& pinned = holding.pinned_bytes;
    table.add({party_text(holding.holder), party_text(holding.owner) + (pinned ? " (dead)" : ""),
               holding.memory, count_text(holding.blocks), bytes_text(holding.bytes),
               bytes_text(pinned.value_or(0))});
  }
  return table;
}

Table gpu_pool_table(const Overview& overview) {
  Table table{">PID", "MEMORY", ">IN USE", ">RESERVED", ">POOL"};
  for (const auto& node : overview.nodes) {
    for (const auto& pool : node.snapshot.pools) {
      if (pool.memory == detail::kHostMemory) continue;
      table.add({pid_text(node.process.pid), pool.memory, bytes_text(pool.used),
                 bytes_text(pool.reserved), bytes_text(pool.budget)});
    }
  }
  return table;
}

Table copy_table(const Overview& overview) {
  Table table{">PID", "REASON", ">COPIES", ">BYTES"};
  for (const auto& node : overview.nodes) {
    for (const auto& [reason, count, bytes] : node.snapshot.copies) {
      if (count == 0) continue;
      table.add({pid_text(node.process.pid), reason, std::to_string(count), bytes_text(bytes)});
    }
  }
  return table;
}

}  // namespace

std::string as_text(const Overview& overview, Order order, std::size_t height) {
  if (overview.nodes.empty()) return "No node of this user was found.\n";
  std::array tables{
      alert_table(overview),  node_table(overview, order), mailbox_table(overview, order),
      method_table(overview), holding_table(overview),     gpu_pool_table(overview),
      copy_table(overview)};
  const auto lines = [&] {
    std::size_t sum = 0;
    for (const Table& table : tables) sum += table.height();
    return sum - 1;
  };
  while (lines() > height && std::ranges::max_element(tables, {}, &Table::height)->shorten()) {
  }
  std::string text;
  for (const Table& table : tables) text += table.to_text();
  text.pop_back();
  return text;
}

}  // namespace baton::cli
