// How actors in other nodes, and those nodes, come to be known to have ended.

#include <fmt/core.h>

#include <algorithm>

#include <ranges>

#include "actors/src/remote/proxy.hpp"
#include "actors/src/remote/unfinished_lines.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

/// Later than a handler's: an interpreter that has loaded PyTorch takes seconds to exit under load.
constexpr std::chrono::seconds kExitNotice{10};

}  // namespace

void Remotes::on_down(ActorId actor, Reason reason) {
  // Sends fail from now on, but monitors wait for what may still be in another link from that node.
  if (const auto proxy = find_proxy(actor)) proxy->close_for(reason);
  const std::scoped_lock lock(mutex_);
  if (downs_.empty()) runtime_.timers().soon([this] { deliver_downs(); });
  downs_.emplace_back(actor, std::move(reason));
}

void Remotes::deliver_downs() {
  std::unique_lock lock(mutex_);
  const auto downs = std::exchange(downs_, {});
  lock.unlock();
  if (!downs.empty()) catch_up();
  for (const auto& [actor, reason] : downs) {
    if (const auto child = child_hosting(actor)) {
      // Its `Down` waits for the process, and so says that what the process held is free.
      child->set_last_words(reason);
      // It says so again and again while its own actors wind down, and is given that time.
      stop_awaiting_exit(actor.node);
      await_exit(actor.node, child);
    } else if (const auto proxy = find_proxy(actor)) {
      proxy->end(reason);
    }
  }
}

void Remotes::cut(NodeId node, std::string why) {
  runtime_.timers().soon([this, node, fault = std::move(why)] {
    runtime_.log(LogLevel::error, fmt::format("closed the link to node {:x}: {}", node, fault));
    if (const auto child = child_hosting({.node = node, .number = Mailbox::kHosted})) {
      child->set_last_words({.cause = Cause::link_lost, .text = fault});
    }
    lose(node, fault);
  });
}

void Remotes::lose(NodeId node, std::string why) {
  accept_links();  // It may have dialled, sent and died.
  {
    const std::scoped_lock lock(mutex_);
    const auto found = nodes_.find(node);
    if (found == nodes_.end()) return;
    if (!found->second.lost) found->second.lost = std::move(why);
  }
  continue_losing(node);
}

void Remotes::continue_losing(NodeId node) {
  std::unique_lock lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || !found->second.lost) return;
  const auto connections = found->second.connections;
  const auto child = found->second.child;
  const auto why = *found->second.lost;
  lock.unlock();

  if (!end_connections(connections)) return runtime_.transport().retry_soon();
  deliver_downs();
  if (!child) return finish_losing(node, {.cause = Cause::link_lost, .text = why});
  if (const auto reason = child->try_reap()) return finish_losing(node, *reason);
  await_exit(node, child);
}

bool Remotes::end_connections(const Connections& connections) {
  bool drained = true;
  runtime_.poller().exclusively([&] {
    for (const auto& connection : connections) {
      std::erase(unsealed_, connection);
      const bool sealed = connection->end();
      drained &= connection->is_drained();
      if (connection->is_drained()) runtime_.poller().remove(*connection);
      if (sealed || !connection->is_drained()) continue;
      unsealed_.push_back(connection);
      runtime_.transport().retry_soon();
    }
  });
  return drained;
}

void Remotes::await_exit(NodeId node, const std::shared_ptr<ChildProcess>& child) {
  if (exit_watches_.contains(node)) return;
  const auto on_exit = [this, node] { lose(node, ""); };
  auto notice = child->open_exit_notice();
  auto watch = notice.is_ok() ? runtime_.service().watch(*notice, on_exit) : notice.error();
  // Without a descriptor to spare, it has to be asked again and again.
  if (watch.is_err()) runtime_.transport().retry_soon();

  // A thread or an exit handler may still be writing a checkpoint.
  const auto last_words = child->last_words();
  std::chrono::nanoseconds patience = ChildProcess::kGrace;
  if (last_words && (last_words->is_normal() || has_drained_on_sigterm(*last_words))) {
    patience = std::max(patience, runtime_.options().stop_timeout.length());
  }
  const auto announcement =
      runtime_.timers().after(kExitNotice, [this, node] { announce_exit(node); });
  const auto deadline = runtime_.timers().after(patience, [this, node, child, patience] {
    if (child->last_words()) {
      runtime_.log(
          LogLevel::warning,
          fmt::format("gave up {}: it was still running {:g} s after its actor had ended",
                      describe_exit(node), std::chrono::duration<double>(patience).count()));
    }
    child->cut_exit_short();
  });
  exit_watches_.emplace(node, ExitWatch{.notice = std::move(notice).unwrap_or({}),
                                        .watch = std::move(watch).unwrap_or({}),
                                        .announcement = announcement,
                                        .deadline = deadline});
}

void Remotes::announce_exit(NodeId node) {
  // One line stands for all, since a pool's members exit together and slow each other down.
  std::size_t others = 0;
  for (auto& [other, watch] : exit_watches_) {
    if (other == node) watch.is_announced = true;
    if (watch.is_announced) continue;
    runtime_.timers().cancel(watch.announcement);
    watch.announcement =
        runtime_.timers().after(kExitNotice, [this, next = other] { announce_exit(next); });
    ++others;
  }
  runtime_.log(LogLevel::warning,
               describe_exit(node) + ": a thread or an exit handler is still running there" +
                   (others > 0 ? fmt::format(" ({} more are exiting)", others) : ""));
}

void Remotes::stop_awaiting_exit(NodeId node) {
  const auto watch = exit_watches_.extract(node);
  if (!watch) return;
  runtime_.timers().cancel(watch.mapped().announcement);
  runtime_.timers().cancel(watch.mapped().deadline);
}

std::string Remotes::describe_exit(NodeId node) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(node);
  return fmt::format("waiting for the process of {} to exit",
                     in_quotes(found != nodes_.end() ? found->second.spawned.name : ""));
}

void Remotes::finish_losing(NodeId node, const Reason& reason) {
  stop_awaiting_exit(node);
  peer_monitor_.inspect(node);

  std::unique_lock lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  // A link that was dialled or let in meanwhile has to be drained like the others.
  if (!std::ranges::all_of(found->second.connections, &Connection::is_drained)) {
    runtime_.timers().soon([this, node] { continue_losing(node); });
    return;
  }
  Remote remote = std::move(nodes_.extract(found).mapped());
  if (closed_) remote.on_lost = nullptr;
  // It was this node that ended the links, so the other reads them to the end.
  const bool lives_on = !remote.child && (closed_ || !remote.lost.value_or("").empty());
  for (const auto& connection : remote.connections) by_link_.erase(connection->link_id());
  lock.unlock();
  if (const auto peer = std::move(remote.childs_peer)) print_unfinished_lines(*peer);

  std::map<std::uint64_t, std::shared_ptr<Proxy>> proxies;
  for (const auto& [number, entry] : remote.proxies) {
    if (auto proxy = entry.lock()) proxies.emplace(number, std::move(proxy));
  }
  const auto own = proxies.find(Mailbox::kHosted);
  const auto all = std::views::values(proxies);
  messaging_.lost_senders.node_lost(node,
                                    own != proxies.end() ? own->second->interpret(reason) : reason,
                                    {all.begin(), all.end()});
  for (const auto& [number, proxy] : proxies) proxy->close_for(proxy->interpret(reason));
  const auto error_for = [&](std::uint64_t number) {
    const auto proxy = proxies.find(number);
    if (proxy != proxies.end()) return proxy->second->refusal();
    return Error(ErrorKind::closed, "the actor " + to_string(reason));
  };
  for (const auto& connection : remote.connections) {
    connection->return_kept_messages();
    if (!lives_on) connection->report_lost_tells(remote.child != nullptr, error_for);
    connection->fail_requests(error_for);
  }
  for (const auto& [number, proxy] : proxies) proxy->end(reason);
  if (remote.child && !reason.is_normal() && reason.cause != Cause::error &&
      reason.cause != Cause::killed) {
    const auto hosted = proxies.find(Mailbox::kHosted);
    if (hosted != proxies.end()) runtime_.log(LogLevel::error, to_string(hosted->second->down()));
  }
  forget_orphans();  // A node that has shut down keeps its peer socket while it has tensors.
  if (remote.on_lost) remote.on_lost();
  changed_.notify(runtime_.futex());
}

void Remotes::retry() {
  flush();
  const auto connections = all_connections();
  runtime_.poller().exclusively([&] {
    for (const auto& connection : connections) connection->retry_reading();
  });
  end_connections(Connections(unsealed_));

  std::vector<NodeId> losing;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [node, remote] : nodes_) {
      if (remote.lost) losing.push_back(node);
    }
  }
  for (const NodeId node : losing) continue_losing(node);
  for (const auto& [node, exit] : exit_watches_) {
    if (!exit.watch) runtime_.transport().retry_soon();
  }
  notify_room();
}

Remotes::Connections Remotes::connections_to_children() {
  const std::scoped_lock lock(mutex_);
  Connections children;
  for (const auto& [node, remote] : nodes_) {
    if (remote.child) children.push_back(remote.connections.front());
  }
  return children;
}

std::vector<Remotes::Spawned> Remotes::spawned(const Profile& surveyor) {
  std::vector<Spawned> all;
  for (const auto& connection : connections_to_children()) {
    Profile profile = surveyor;
    profile.id.node = connection->peer_id();
    std::unique_lock lock(mutex_);
    const auto found = nodes_.find(profile.id.node);
    if (found == nodes_.end()) continue;
    all.push_back(found->second.spawned);
    all.back().is_leaving = found->second.is_leaving();
    lock.unlock();
    const auto peer = connection->peer();
    all.back().surveyor =
        peer ? proxy(peer, std::move(profile)) : Proxy::of_ended(*this, std::move(profile), {});
  }
  return all;
}

void Remotes::stop_process_of(ActorId actor) {
  if (!child_hosting(actor)) return;
  for (const auto& child : connections_to_children()) {
    if (child->peer_id() != actor.node) continue;
    child->post_command(Mailbox::kHosted, {.order = Command::Order::stop});
  }
}

void Remotes::abandon_children() {
  for (const auto& child : connections_to_children()) lose(child->peer_id(), "");
}

void Remotes::dismiss_children() {
  {
    const std::scoped_lock lock(mutex_);
    dismissed_ = true;
  }
  for (const auto& child : connections_to_children()) {
    child->post_command(Mailbox::kSpawnInbox, {.order = Command::Order::stop});
    child->post_command(Mailbox::kHosted, {.order = Command::Order::stop});
  }
}

void Remotes::kill_children() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [node, remote] : nodes_) {
    if (remote.child) remote.child->kill(Cause::killed);
  }
}

bool Remotes::has_no_children() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::none_of(nodes_,
                              [](const auto& entry) { return entry.second.child != nullptr; });
}

bool Remotes::has_leaving_children() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(std::views::values(nodes_), &Remote::is_leaving);
}

bool Remotes::Remote::is_leaving() const { return child && child->last_words(); }

void Remotes::close() {
  runtime_.transport().lock_out();
  accept_links();
  std::vector<NodeId> nodes;
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    for (const auto& [node, remote] : nodes_) nodes.push_back(node);
  }
  BATON_CRASH_POINT(shutdown_before_links);
  const auto connections = all_connections();
  runtime_.poller().exclusively([&] {
    for (const auto& connection : connections) connection->stop_reading();
  });
  end_connections(connections);
  BATON_CRASH_POINT(shutdown_after_links);
  for (const NodeId node : nodes) {
    finish_losing(node, {.cause = Cause::link_lost, .text = "this node has shut down"});
  }
  unsealed_.clear();
}

}  // namespace baton::detail
