#include "transport/src/fork/fork_peers.hpp"

#include <fcntl.h>

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {
namespace {

struct InheritedPeer {
  std::uint32_t pid = 0;
  Fd peer_socket;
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
    peer.peer_socket.spare_at_fork();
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
  auto peer_socket = peer->peer_socket();
  if (peer->has_ended() || !peer_socket->fd()) return;
  peer_socket->fd().spare_at_fork();
  peer->pool().fd().spare_at_fork();
  spared_.emplace(id, Spared{std::move(peer), std::move(peer_socket)});
}

void ForkPeers::finish_in_child() && {
  if (inherited_peers == nullptr) inherited_peers = std::make_unique<InheritedPeers>().release();
  for (auto& [id, peer] : *inherited_peers) {
    peer.peer_socket = peer.peer_socket.take_spared();
    peer.pool = peer.pool.take_spared();
  }
  for (const auto& [id, spared] : spared_) {
    inherited_peers->emplace(
        id, InheritedPeer{spared.peer->pid(), spared.peer_socket->fd().take_spared(),
                          spared.peer->pool().fd().take_spared()});
  }
}

Result<Packet> present_inherited(NodeId node) {
  if (inherited_peers == nullptr || !inherited_peers->contains(node)) {
    return Error(ErrorKind::not_found, "its node had ended before this process was forked");
  }
  const InheritedPeer& peer = inherited_peers->at(node);
  Packet packet{.node = node, .pid = peer.pid};
  packet.descriptors.push_back(BATON_TRY(duplicate(peer.peer_socket)));
  packet.descriptors.push_back(BATON_TRY(duplicate(peer.pool)));
  return packet;
}

}  // namespace baton::detail
