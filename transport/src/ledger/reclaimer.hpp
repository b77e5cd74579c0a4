#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "baton/time.hpp"
#include "transport/src/os/epoll.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail {

class Ledger;
class Peer;

/// Decides when memory goes back to the system: the idle pages of the node's own pool, and the
/// unclaimed pages of pools that have lost their owner. It keeps real time, whatever the node's
/// clock, and asks for no wake-up while there is nothing to do.
class Reclaimer {
 public:
  Reclaimer(const Epoll& epoll, Ledger& ledger) : epoll_(epoll), ledger_(ledger) {}

  // Any thread may call these.

  /// Has `Ledger::give_back` called, from one period on and until it is done. It takes no lock.
  void start_giving_back() noexcept;
  /// Says that a claim on `owner`'s pool has shrunk or ended. After `close` the caller does the
  /// sweep, so it should hold no lock.
  void sweep(const std::shared_ptr<Peer>& owner);

  // The service thread calls these, or whoever has stopped it.

  /// When `run` has something to do. A nearer time wakes the epoll.
  [[nodiscard]] Deadline next() const noexcept;
  void run();
  /// For a `claims` event.
  void on_claims_ended();
  /// Its caller sweeps every pool afterwards, because sweeps that are due are not made.
  void close();

 private:
  using Owners = std::unordered_map<NodeId, std::weak_ptr<Peer>>;

  /// A pool of which other nodes' claims keep much resident. Those nodes may be killed, and then
  /// sweep nothing, so this node has to learn when a claim ends.
  struct Watched {
    std::weak_ptr<Peer> owner;
    int watch = -1;
  };

  void give_back();
  void sweep_due();
  void schedule(NodeId id, std::weak_ptr<Peer> owner, Clock::duration delay);
  void watch(const std::shared_ptr<Peer>& owner);
  void stop_watching(NodeId id);
  Result<void> open_inotify();
  void close_inotify();

  const Epoll& epoll_;
  Ledger& ledger_;
  std::atomic<Deadline> give_back_at_{kNever};
  std::atomic<Deadline> sweep_at_{kNever};

  std::mutex mutex_;
  Owners due_;
  std::atomic<bool> closed_{false};

  // The service thread's own.
  Fd inotify_;  // Open while a pool is watched: a user may have only 128.
  std::unordered_map<NodeId, Watched> watched_;
  std::unordered_map<int, NodeId> by_watch_;
};

}  // namespace baton::detail
