#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "transport/src/ledger/ledger.hpp"
#include "transport/src/ledger/reclaimer.hpp"
#include "transport/src/memory/copies.hpp"

namespace baton::detail {

class LoanAccount;

/// One node's peer socket, pool and ledger, and the peers that it knows. Every block and loan
/// shares it, so the peer socket hangs up only after the node's last handle has gone, however long
/// that outlives the node. It has no thread: the node's service thread waits on `epoll()` and calls
/// back.
class Transport : public std::enable_shared_from_this<Transport> {
 public:
  struct Parts {
    std::shared_ptr<const Epoll> epoll;
    std::shared_ptr<Peer> self;
    Socket inner_peer_socket;
    std::uint64_t reserve = 0;
    std::uint64_t budget = 0;
    OpenClaim claim;  ///< The owner's, on its own pool.
  };

  /// What makes a node known to others, before there is one.
  struct Identity {
    /// With a pool that has room for `block_bytes` of blocks.
    static Result<Identity> create(std::uint64_t block_bytes);

    NodeId id = 0;
    Fd pool;
    Socket inner_peer_socket;
    Socket outer_peer_socket;
  };

  /// With a `budget` of zero, the pool gets half of the memory that this process may use.
  static Result<std::shared_ptr<Transport>> create(std::uint64_t budget);
  static Result<std::shared_ptr<Transport>> create(Identity identity, std::uint64_t reserve,
                                                   std::uint64_t budget);

  explicit Transport(Parts parts);

  [[nodiscard]] const std::shared_ptr<Peer>& self() const noexcept { return peers_.self(); }
  [[nodiscard]] NodeFutex& futex() const noexcept { return self()->pool().futex(); }
  [[nodiscard]] const Epoll& epoll() const noexcept { return *epoll_; }
  [[nodiscard]] PeerTable& peers() noexcept { return peers_; }
  [[nodiscard]] PeerSocket& peer_socket() noexcept { return peer_socket_; }
  [[nodiscard]] Ledger& ledger() noexcept { return ledger_; }
  [[nodiscard]] Reclaimer& reclaimer() noexcept { return reclaimer_; }
  [[nodiscard]] bool inherited() const noexcept { return generation_.inherited(); }

  /// Where copies of this node's tensors go: to `pool` while it is set and lasts, then to the heap.
  void set_pool_for_copies(std::weak_ptr<Pool> pool);
  [[nodiscard]] std::shared_ptr<Pool> pool_for_copies();

  void count_copy(std::uint64_t bytes, CopyReason reason) noexcept { copies_.add(reason, bytes); }
  [[nodiscard]] const Copies& copies() const noexcept { return copies_; }

  void count_staged(std::uint64_t bytes) noexcept { bytes_staged_ += bytes; }
  [[nodiscard]] std::uint64_t bytes_staged() const noexcept { return bytes_staged_; }

  /// A slab of this node's, whose blocks `Ledger::enter` makes. `exhausted` past the slab list's
  /// size.
  Result<std::shared_ptr<Slab>> add_slab(std::uint64_t size, std::string description, Fd memory);
  /// Has every holder let go of a slab that has no blocks left. It takes no lock.
  void retire_slab(SlabId id) noexcept;
  void note_borrowed_slab() noexcept { has_borrowed_slabs_ = true; }
  /// For the service thread, after a wake packet: announces retirements, and follows those of
  /// others.
  void tend_slabs();

  /// Says that something failed for a reason whose end no event will announce.
  void retry_soon() noexcept;
  /// Whether `retry_soon` was called since this was.
  [[nodiscard]] bool take_retry() noexcept { return retry_.exchange(false); }

  Result<std::shared_ptr<LoanAccount>> open_account(Packet& packet);
  std::shared_ptr<LoanAccount> open_account(Introduction introduction);
  /// Keeps `account` until `flush_accounts` has emptied its backlog.
  void flush_later(std::shared_ptr<LoanAccount> account);
  void flush_accounts();
  [[nodiscard]] std::vector<std::shared_ptr<LoanAccount>> accounts();

  /// Appends a handle to each block of a pool, this node's or another's, to which it has one.
  void list_held_blocks(std::vector<StorageRef>& blocks);
  /// How many tensors of other pools this node holds.
  [[nodiscard]] std::uint64_t borrowed_blocks();
  /// The memory of pools and slabs whose owner is gone and which this node keeps alive.
  [[nodiscard]] std::uint64_t pinned_bytes();

  /// For the service thread, once `peer`'s peer socket has hung up.
  void mark_gone(const std::shared_ptr<Peer>& peer);

  /// The first step in shutting down, before links end: peers who see those end can tell why.
  void lock_out();
  /// Call after the last link has been sealed. From then on, whoever drops a block sweeps its pool.
  void close();

 private:
  Generation generation_;
  std::shared_ptr<const Epoll> epoll_;
  PeerTable peers_;
  PeerSocket peer_socket_;
  Ledger ledger_;
  Reclaimer reclaimer_;
  Copies copies_;
  std::atomic<std::uint64_t> bytes_staged_{0};
  std::atomic<std::uint64_t> slabs_added_{0};
  std::atomic<bool> has_retired_slabs_{false};
  std::atomic<bool> has_borrowed_slabs_{false};
  std::atomic<bool> retry_{false};

  std::mutex mutex_;
  std::weak_ptr<Pool> pool_for_copies_;
  std::vector<std::weak_ptr<LoanAccount>> accounts_;
  std::vector<std::shared_ptr<LoanAccount>> backlogged_;
  bool closed_ = false;
};

}  // namespace baton::detail
