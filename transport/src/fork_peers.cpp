#include "transport/src/fork_peers.hpp"

#include <fcntl.h>

#include <unordered_map>

#include "transport/src/transport.hpp"

namespace baton::detail {
namespace {

struct InheritedPeer {
  std::uint32_t pid = 0;
  Fd door;
  Fd pool;
};
using InheritedPeers = std::unordered_map<NodeId, InheritedPeer>;

/// It changes only in a child that has one thread, and is never destroyed.
constinit InheritedPeers* inherited_peers = nullptr;

Result<Fd> duplicate(const Fd& fd) {
  return Fd::open("reach the node of an inherited handle",
                  [&] { return ::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0); });
}

}  // namespace

ForkPeers::ForkPeers() {
  if (inherited_peers == nullptr) return;
  for (const auto& [id, peer] : *inherited_peers) {
    peer.door.spare_at_fork();
    peer.pool.spare_at_fork();
  }
}

void ForkPeers::add(Transport& transport) {
  add(transport.self());
  for (auto& peer : transport.peers().all()) add(std::move(peer));
}

void ForkPeers::add(std::shared_ptr<Peer> peer) {
  const NodeId id = peer->id();
  if (spared_.contains(id) || (inherited_peers != nullptr && inherited_peers->contains(id))) return;
  auto door = peer->door();
  if (peer->has_ended() || !door->fd()) return;
  door->fd().spare_at_fork();
  peer->pool().fd().spare_at_fork();
  spared_.emplace(id, Spared{std::move(peer), std::move(door)});
}

void ForkPeers::finish_in_child() && {
  if (inherited_peers == nullptr) inherited_peers = std::make_unique<InheritedPeers>().release();
  for (auto& [id, peer] : *inherited_peers) {
    peer.door = peer.door.take_spared();
    peer.pool = peer.pool.take_spared();
  }
  for (const auto& [id, spared] : spared_) {
    inherited_peers->emplace(id, InheritedPeer{spared.peer->pid(), spared.door->fd().take_spared(),
                                               spared.peer->pool().fd().take_spared()});
  }
}

Result<Packet> present_inherited(NodeId node) {
  if (inherited_peers == nullptr || !inherited_peers->contains(node)) {
    return Error(ErrorKind::not_found, "its node had ended before this process was forked");
  }
  const InheritedPeer& peer = inherited_peers->at(node);
  Packet packet{.node = node, .pid = peer.pid};
  packet.descriptors.push_back(BATON_TRY(duplicate(peer.door)));
  packet.descriptors.push_back(BATON_TRY(duplicate(peer.pool)));
  return packet;
}

}  // namespace baton::detail
