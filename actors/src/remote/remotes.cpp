// Links and proxies while their nodes live.

#include "actors/src/remote/remotes.hpp"

#include <algorithm>

#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/memory/pools.hpp"
#include "actors/src/remote/proxy.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

/// Forwarding a dead owner's tensors costs one introduction in this long, and strong refs its pool
/// no longer than this.
constexpr std::chrono::milliseconds kOrphanLife{50};

}  // namespace

Remotes::Remotes(Messaging& messaging, Pools& pools)
    : messaging_(messaging),
      runtime_(messaging.runtime),
      pools_(pools),
      orphan_timer_(runtime_.timers(), kOrphanLife, [this] { forget_orphans(); }),
      peer_monitor_(runtime_, messaging.lost_senders, [this] { forget_orphans(); }) {}

Result<std::shared_ptr<Connection>> Remotes::adopt(std::unique_ptr<Link> link,
                                                   std::shared_ptr<ChildProcess> child,
                                                   std::string child_name) {
  const std::scoped_lock lock(mutex_);
  if (child && dismissed_) return shut_down();
  auto connection = BATON_TRY(add(std::move(link)));
  if (child) {
    Remote& remote = nodes_[connection->peer_id()];
    remote.child = std::move(child);
    remote.childs_peer = connection->peer();
    remote.spawned = {.name = std::move(child_name),
                      .number = messaging_.registry.next_number(),
                      .spawner = number_of_this_actor(runtime_)};
  }
  // Frames may have come, and woken a thread, before there was a connection to poll.
  runtime_.timers().soon([this] { runtime_.scheduler().on_wake_packet(); });
  return connection;
}

Result<std::shared_ptr<Connection>> Remotes::connect(const std::shared_ptr<Peer>& peer) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(peer->id());
  if (found != nodes_.end() && !found->second.connections.empty()) {
    return found->second.connections.front();
  }
  return add(BATON_TRY(Link::dial(runtime_.transport(), peer)));
}

/// Needs the lock.
Result<std::shared_ptr<Connection>> Remotes::add(std::unique_ptr<Link> link) {
  if (closed_) return shut_down();
  BATON_TRY(link->watch());
  auto connection = std::make_shared<Connection>(*this, std::move(link));
  nodes_[connection->peer_id()].connections.push_back(connection);
  by_link_.emplace(connection->link_id(), connection);
  runtime_.poller().add(connection);
  return connection;
}

std::shared_ptr<Proxy> Remotes::proxy(const std::shared_ptr<Peer>& host, Profile profile) {
  std::unique_lock lock(mutex_);
  if (closed_) {
    lock.unlock();
    return Proxy::of_ended(*this, std::move(profile), {Cause::link_lost, 0, shut_down().message()});
  }
  auto& entry = nodes_[host->id()].proxies[profile.id.number];
  auto proxy = entry.lock();
  if (proxy) return proxy;
  entry = proxy = std::make_shared<Proxy>(*this, std::move(profile), host);
  if (host->gone()) runtime_.timers().soon([this, node = host->id()] { lose(node, ""); });
  return proxy;
}

void Remotes::forget(ActorId id) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(id.node);
  if (found == nodes_.end()) return;
  Remote& remote = found->second;
  const auto entry = remote.proxies.find(id.number);
  if (entry != remote.proxies.end() && entry->second.expired()) remote.proxies.erase(entry);
  if (remote.proxies.empty() && remote.connections.empty()) nodes_.erase(found);
}

std::shared_ptr<Proxy> Remotes::find_proxy(ActorId id) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(id.node);
  if (found == nodes_.end()) return nullptr;
  const auto entry = found->second.proxies.find(id.number);
  return entry == found->second.proxies.end() ? nullptr : entry->second.lock();
}

std::shared_ptr<ChildProcess> Remotes::child_hosting(ActorId actor) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(actor.node);
  return found == nodes_.end() || actor.number != Mailbox::kHosted ? nullptr : found->second.child;
}

std::string Remotes::hosted_name(NodeId node) {
  const auto hosted = find_proxy({node, Mailbox::kHosted});
  return hosted ? hosted->profile().name : std::string();
}

bool Remotes::kill_process_of(ActorId actor, Cause cause) {
  const auto child = child_hosting(actor);
  if (child) child->kill(cause);
  return child != nullptr;
}

void Remotes::on_lost(NodeId node, UniqueFunction<void()> call) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = nodes_.find(node); found != nodes_.end()) {
    found->second.on_lost = std::move(call);
  } else {
    runtime_.timers().soon(std::move(call));
  }
}

void Remotes::await_room(const std::shared_ptr<Target>& proxy) {
  const std::scoped_lock lock(mutex_);
  awaiting_room_.insert_or_assign(proxy.get(), proxy);
}

void Remotes::notify_room() {
  ++room_epoch_;
  std::unique_lock lock(mutex_);
  const auto waiting = std::exchange(awaiting_room_, {});
  lock.unlock();
  for (const auto& [address, entry] : waiting) {
    if (const auto proxy = entry.lock()) proxy->notify_room();
  }
}

Remotes::Connections Remotes::all_connections() {
  const std::scoped_lock lock(mutex_);
  Connections all;
  all.reserve(by_link_.size());
  for (const auto& [link, connection] : by_link_) all.push_back(connection);
  return all;
}

std::uint64_t Remotes::linked_count() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(nodes_,
                               [](const auto& entry) { return !entry.second.connections.empty(); });
}

void Remotes::accept_links() {
  PeerSocket& peer_socket = runtime_.transport().peer_socket();
  const auto drained = peer_socket.drain();
  if (drained.is_err()) runtime_.transport().retry_soon();
  if (!peer_socket_starved_.exchange(drained.is_err()) && drained.is_err()) {
    runtime_.log(LogLevel::warning,
                 drained.error().context("cannot take in a new peer yet").message());
  }
  if (const auto fault = peer_socket.take_fault()) {
    runtime_.log(LogLevel::error,
                 fault->context("turned away a packet at the peer socket").message());
  }
  std::vector<Error> failures;
  {
    const std::scoped_lock lock(admitting_);
    for (IncomingLink& incoming_link : peer_socket.take_incoming_links()) {
      const auto adopted = adopt(
          std::make_unique<Link>(runtime_.transport(), std::move(incoming_link), Link::Side::host));
      if (adopted.is_err()) failures.push_back(adopted.error().context("lost a link"));
    }
  }
  for (const Error& failure : failures) runtime_.log(LogLevel::error, failure.message());
}

void Remotes::catch_up() {
  accept_links();
  runtime_.poller().drain(false);
}

void Remotes::on_link_event(std::uint64_t link, bool hung_up) {
  std::unique_lock lock(mutex_);
  const auto found = by_link_.find(link);
  if (found == by_link_.end()) return;
  const auto connection = found->second;
  lock.unlock();
  if (hung_up) return lose(connection->peer_id(), "");
  runtime_.poller().exclusively([&] { connection->read_packets(); });
  runtime_.scheduler().on_wake_packet();
}

bool Remotes::flush() {
  bool all = true;
  for (const auto& connection : all_connections()) all &= connection->flush();
  return all;
}

bool Remotes::has_open_asks() {
  return std::ranges::any_of(all_connections(), &Connection::has_open_asks);
}

bool Remotes::awaits_gpu() {
  return std::ranges::any_of(all_connections(), &Connection::awaits_gpu);
}

void Remotes::forget_orphans() {
  bool all = true;
  for (const auto& connection : all_connections()) all &= connection->forget_orphans();
  if (!all) forget_orphans_later();
}

std::vector<std::shared_ptr<Proxy>> Remotes::all_proxies() {
  std::vector<std::shared_ptr<Proxy>> proxies;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, remote] : nodes_) {
    for (const auto& [number, entry] : remote.proxies) {
      if (auto proxy = entry.lock()) proxies.push_back(std::move(proxy));
    }
  }
  return proxies;
}

std::vector<ActorId> Remotes::unfinished() {
  std::vector<ActorId> targets;
  for (const auto& proxy : all_proxies()) {
    if (proxy->has_unfinished()) targets.push_back(proxy->profile().id);
  }
  for (const auto& connection : all_connections()) {
    std::ranges::copy(connection->unfinished(), std::back_inserter(targets));
  }
  return targets;
}

std::vector<ActorId> Remotes::asked() {
  std::set<ActorId> targets;
  for (const auto& connection : all_connections()) connection->add_asked_to(targets);
  return {targets.begin(), targets.end()};
}

void Remotes::report_all_senders_lost(std::string_view what_happened) {
  if (runtime_.inherited()) return;
  const auto proxies = all_proxies();
  channels::report_all_senders_lost(
      messaging_, std::vector<std::shared_ptr<Target>>(proxies.begin(), proxies.end()),
      what_happened);
}

}  // namespace baton::detail
