#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "transport/src/memory/claims.hpp"
#include "transport/src/os/epoll.hpp"
#include "transport/src/os/light_mutex.hpp"
#include "transport/src/peer/packet.hpp"

namespace baton::detail {

/// All that is needed to deal with a node: its pool, and the outer end of its peer socket, which
/// takes introductions and hangs up once the node and its last handle are gone. A node is its own
/// peer too, so that a block that comes back to it needs no special case.
class Peer {
 public:
  /// Without a `peer_socket`, it is gone already.
  Peer(NodeId id, std::uint32_t pid, Socket peer_socket, std::unique_ptr<PoolMemory> pool,
       std::shared_ptr<const Epoll> epoll);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  /// Sweeps the pool, which other holders or forked children may keep from being freed.
  ~Peer();

  [[nodiscard]] NodeId id() const noexcept { return id_; }
  /// As its own PID namespace sees it. For messages only.
  [[nodiscard]] std::uint32_t pid() const noexcept { return pid_; }
  /// Never null. Once the node is gone it has no descriptor, and sending fails with `closed`.
  [[nodiscard]] std::shared_ptr<const Socket> peer_socket() const;
  [[nodiscard]] PoolMemory& pool() const noexcept { return *pool_; }
  [[nodiscard]] SlabTable& slabs() noexcept { return slabs_; }

  /// A pidfd, which only the parent of a forked child that is given senders has. Else null.
  [[nodiscard]] std::shared_ptr<const Fd> process() const;
  void set_process(Fd process);

  [[nodiscard]] bool gone() const noexcept { return gone_; }
  /// Closes the peer socket, so that a dead node costs only its pool's descriptor.
  void mark_gone();
  /// Whether it is gone or has shut down. Either way it uses no block again.
  [[nodiscard]] bool has_ended() const noexcept { return gone_ || pool_->claims().abandoned != 0; }

  /// This node's exact claim on the pool.
  [[nodiscard]] ExactClaim& claim() noexcept { return claim_; }
  /// Gives back the pool's pages that nobody claims. It does nothing while a claim is open.
  void sweep();

  /// Sends `packet` as news of this node: with its id, peer socket and pool, then `first` and
  /// `second` if they are open.
  Result<void> present(const Socket& to, Packet packet, const Fd* first = nullptr,
                       const Fd* second = nullptr) const;

  /// Has its service thread read its journals. False if it never will again.
  [[nodiscard]] bool send_wake_packet() const;

 private:
  NodeId id_;
  std::uint32_t pid_;
  Generation generation_;
  mutable LightMutex peer_socket_mutex_;
  std::shared_ptr<const Socket> peer_socket_;
  std::shared_ptr<const Fd> process_;  // Under the same lock.
  std::unique_ptr<PoolMemory> pool_;
  ExactClaim claim_;
  SlabTable slabs_;
  std::shared_ptr<const Epoll> epoll_;
  std::atomic<bool> gone_;
};

/// The peers that something in this node still refers to, so that each costs two descriptors
/// however often it is introduced, and one once it is gone. A peer socket that hangs up is a `peer`
/// event.
class PeerTable {
 public:
  PeerTable(std::shared_ptr<Peer> self, std::shared_ptr<const Epoll> epoll);

  [[nodiscard]] const std::shared_ptr<Peer>& self() const noexcept { return self_; }

  /// The peer that `packet` presents, which must come with `extras` more descriptors. Those are
  /// from index 2 on afterwards.
  Result<std::shared_ptr<Peer>> admit(Packet& packet, std::size_t extras);

  /// Null when nothing refers to it.
  [[nodiscard]] std::shared_ptr<Peer> find(NodeId id);
  [[nodiscard]] std::vector<std::shared_ptr<Peer>> all();
  /// The peers admitted since the last call.
  [[nodiscard]] std::vector<std::weak_ptr<Peer>> take_new();

 private:
  std::shared_ptr<Peer> self_;
  std::shared_ptr<const Epoll> epoll_;
  std::mutex mutex_;
  std::unordered_map<NodeId, std::weak_ptr<Peer>> peers_;
  std::vector<std::weak_ptr<Peer>> new_;
  std::size_t prune_at_ = 0;
};

}  // namespace baton::detail
