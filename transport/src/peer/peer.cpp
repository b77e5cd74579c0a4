#include "transport/src/peer/peer.hpp"

namespace baton::detail {

Peer::Peer(NodeId id, std::uint32_t pid, Socket peer_socket, std::unique_ptr<PoolMemory> pool,
           std::shared_ptr<const Epoll> epoll)
    : id_(id),
      pid_(pid),
      peer_socket_(std::make_shared<const Socket>(std::move(peer_socket))),
      pool_(std::move(pool)),
      claim_(*pool_),
      epoll_(std::move(epoll)),
      gone_(!peer_socket_->fd()) {}

Peer::~Peer() {
  if (generation_.inherited()) return;
  if (peer_socket_->fd()) epoll_->remove(peer_socket_->fd().get());
  sweep();
}

std::shared_ptr<const Socket> Peer::peer_socket() const {
  const std::scoped_lock lock(peer_socket_mutex_);
  return peer_socket_;
}

std::shared_ptr<const Fd> Peer::process() const {
  const std::scoped_lock lock(peer_socket_mutex_);
  return process_;
}

void Peer::set_process(Fd process) {
  auto shared = std::make_shared<const Fd>(std::move(process));
  const std::scoped_lock lock(peer_socket_mutex_);
  process_.swap(shared);
}

void Peer::mark_gone() {
  if (gone_.exchange(true)) return;
  auto peer_socket = std::make_shared<const Socket>();
  {
    const std::scoped_lock lock(peer_socket_mutex_);
    peer_socket.swap(peer_socket_);
  }
  epoll_->remove(peer_socket->fd().get());
}

void Peer::sweep() {
  const auto held = claimed_pages(*pool_);
  if (!held) return;
  claim_.note_sweep();
  punch_all_but(*pool_, *held);
}

Result<void> Peer::present(const Socket& to, Packet packet, const Fd* first,
                           const Fd* second) const {
  const auto own_peer_socket = peer_socket();
  packet.node = id_;
  packet.pid = pid_;
  packet.gone = gone_;
  std::vector<int> descriptors;
  for (const Fd* fd :
       {packet.gone ? nullptr : &own_peer_socket->fd(), &pool_->fd(), first, second}) {
    if (fd != nullptr && *fd) descriptors.push_back(fd->get());
  }
  return send_packet(to, packet, descriptors);
}

bool Peer::send_wake_packet() const {
  // A full peer socket will be answered without another wake packet.
  const auto sent = send_packet(*peer_socket(), {.kind = Packet::Kind::wake});
  return sent.is_ok() || sent.error().kind() == ErrorKind::full;
}

PeerTable::PeerTable(std::shared_ptr<Peer> self, std::shared_ptr<const Epoll> epoll)
    : self_(std::move(self)), epoll_(std::move(epoll)) {}

Result<std::shared_ptr<Peer>> PeerTable::admit(Packet& packet, std::size_t extras) {
  if (packet.gone) packet.descriptors.emplace(packet.descriptors.begin());
  if (packet.descriptors.size() != 2 + extras || packet.node >> kIdBits != 0) {
    return Error(ErrorKind::malformed, "a packet does not present a node");
  }
  if (packet.node == self_->id()) return self_;

  const std::scoped_lock lock(mutex_);
  if (peers_.size() >= prune_at_) {
    std::erase_if(peers_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = (2 * peers_.size()) + 16;
  }
  auto& entry = peers_[packet.node];
  if (auto known = entry.lock()) return known;

  auto pool = BATON_TRY(PoolMemory::open(std::move(packet.descriptors[1])));
  auto peer = std::make_shared<Peer>(
      packet.node, packet.pid, Socket(std::move(packet.descriptors[0])), std::move(pool), epoll_);
  if (peer->gone()) {
    entry = peer;
    return peer;
  }
  BATON_TRY(epoll_->add(peer->peer_socket()->fd(), Epoll::Interest::hang_up,
                        {.source = Event::Source::peer, .id = peer->id()}));
  entry = new_.emplace_back(peer);
  epoll_->wake();
  return peer;
}

std::shared_ptr<Peer> PeerTable::find(NodeId id) {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : found->second.lock();
}

std::vector<std::shared_ptr<Peer>> PeerTable::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Peer>> peers;
  for (const auto& [id, entry] : peers_) {
    if (auto peer = entry.lock()) peers.push_back(std::move(peer));
  }
  return peers;
}

std::vector<std::weak_ptr<Peer>> PeerTable::take_new() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(new_, {});
}

}  // namespace baton::detail
