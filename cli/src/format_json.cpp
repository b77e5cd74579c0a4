#include "cli/src/formats.hpp"
#include "cli/src/output.hpp"

namespace baton::cli {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json pid_json(pid_t pid) { return pid == 0 ? Json() : Json(pid); }

template <class T, class Convert>
Json list_json(const std::vector<T>& entries, Convert convert) {
  auto list = Json::array();
  for (const T& entry : entries) list.push_back(convert(entry));
  return list;
}

Json reference_json(ActorId id, pid_t pid, const std::string& name) {
  return {
      {"node", node_text(id.node)}, {"number", id.number}, {"pid", pid_json(pid)}, {"name", name}};
}

Json wait_json(const Overview::Awaited& wait) {
  return {{"for", to_string(wait.kind)},
          {"target", wait.kind == Wait::Kind::memory
                         ? Json()
                         : reference_json(wait.target, wait.pid, wait.name)}};
}

Json pool_json(const Snapshot::Pool& pool) {
  return {{"memory", pool.memory},
          {"used_bytes", pool.used},
          {"reserved_bytes", pool.reserved},
          {"budget_bytes", pool.budget}};
}

Json node_json(const Overview::Node& node) {
  auto stats = Json::object();
  for (const auto& [name, value] : node.snapshot.counters) stats[name] = value;
  auto copies = Json::object();
  for (const auto& [reason, count, bytes] : node.snapshot.copies) {
    copies[reason] = {{"count", count}, {"bytes", bytes}};
  }
  return {{"node", node_text(node.node)},
          {"pid", pid_json(node.process.pid)},
          {"parent_pid", pid_json(node.process.parent)},
          {"name", node.process.name},
          {"command", node.command},
          {"state", to_string(node.state)},
          {"fault", node.fault.empty() ? Json() : Json(node.fault)},
          {"rate", or_null(node.rate)},
          {"stats", stats},
          {"pools", list_json(node.snapshot.pools, pool_json)},
          {"copies", copies},
          {"waiting_threads", list_json(node.waiting_threads, wait_json)},
          {"omitted", node.snapshot.omitted}};
}

Json reference_json(const Overview::Mailbox& mailbox) {
  return reference_json({mailbox.node, mailbox.number}, mailbox.pid, mailbox.name);
}

Json seconds_json(std::optional<Seconds> time) { return time ? Json(time->count()) : Json(); }

Json method_json(const Overview::Method& method) {
  return {{"name", method.name},
          {"rate", or_null(method.rate)},
          {"mean_seconds", seconds_json(method.mean)},
          {"p99_seconds", seconds_json(method.p99)}};
}

Json mailbox_json(const Overview::Mailbox& mailbox) {
  auto json = reference_json(mailbox);
  json.update({{"kind", to_string(mailbox.kind)},
               {"state", to_string(mailbox.state)},
               {"for_seconds", seconds_json(mailbox.occupied_for())},
               {"queued", mailbox.queued},
               {"capacity", mailbox.capacity},
               {"rate", or_null(mailbox.rate)},
               {"taken", mailbox.taken},
               {"restarts", mailbox.restarts},
               {"dropped", mailbox.dropped},
               {"waits", list_json(mailbox.waits, wait_json)},
               {"method", mailbox.method.empty() ? Json() : Json(mailbox.method)},
               {"handlers", mailbox.handlers},
               {"methods", list_json(mailbox.methods, method_json)}});
  return json;
}

Json party_json(const Overview::Party& party) {
  return {{"node", node_text(party.node)}, {"pid", pid_json(party.pid)}};
}

Json holding_json(const Overview::Holding& holding) {
  return {{"holder", party_json(holding.holder)},
          {"owner", party_json(holding.owner)},
          {"memory", holding.memory},
          {"blocks", holding.blocks},
          {"bytes", holding.bytes},
          {"owner_is_dead", holding.pinned_bytes.has_value()},
          {"pinned_bytes", holding.pinned_bytes.value_or(0)}};
}

}  // namespace

std::string as_json(const Overview& overview) {
  const auto cycle_json = [&](const Overview::Cycle& cycle) {
    return list_json(cycle, [&](auto index) { return reference_json(overview.mailboxes[index]); });
  };
  return to_line({{"version", kJsonVersion},
                  {"nodes", list_json(overview.nodes, node_json)},
                  {"mailboxes", list_json(overview.mailboxes, mailbox_json)},
                  {"deadlocks", list_json(overview.deadlocks, cycle_json)},
                  {"holdings", list_json(overview.holdings, holding_json)}});
}

}  // namespace baton::cli
