#pragma once

#include <memory>
#include <unordered_map>

#include "actors/src/mailbox/lost_senders.hpp"

namespace baton::detail {

class LostSenders;
class Runtime;
class Peer;

/// The actor that cleans up after dead nodes. It monitors a CAF proxy of every peer, linked or
/// merely holding a block, and on its `Down` takes back all that the peer held.
///
/// It runs on the service thread alone, so no handler, however long, delays it.
class PeerMonitor {
 public:
  /// `on_settled` is called after each death.
  PeerMonitor(Runtime& runtime, LostSenders& lost_senders, UniqueFunction<void()> on_settled)
      : runtime_(runtime),
        lost_senders_(lost_senders),
        on_settled_(std::move(on_settled)),
        caf_actor_(runtime.system(), CafActor::Kind::local) {}

  /// Starts to monitor the peers that have appeared.
  void meet_new_peers() {
    for (const auto& entry : runtime_.transport().peers().take_new()) {
      const auto peer = entry.lock();
      if (!peer) continue;
      if (watched_.size() >= prune_at_) forget_released();
      const auto [place, is_new] = watched_.try_emplace(peer->id(), runtime_.system());
      Watched& watched = place->second;
      watched.peer = peer;
      if (is_new)
        watched.monitor =
            caf_actor_.monitor(watched.proxy, [this, &watched] { on_down(watched.peer); });
    }
  }

  /// Ends the peer's proxy if its peer socket has hung up. True if it has.
  bool inspect(NodeId node) {
    meet_new_peers();
    const auto found = watched_.find(node);
    if (found == watched_.end()) return false;
    if (const auto peer = found->second.peer.lock(); !peer || !peer->peer_socket()->hung_up())
      return false;
    found->second.proxy.end(false);
    watched_.erase(found);
    return true;
  }

  void close() { caf_actor_.end(true); }

 private:
  struct Watched {
    explicit Watched(const ActorSystem& system) : proxy(system, CafActor::Kind::proxy) {}

    CafActor proxy;
    std::weak_ptr<Peer> peer;
    CafActor::MonitorId monitor = 0;
  };

  void on_down(const std::weak_ptr<Peer>& peer) {
    if (const auto dead = peer.lock()) {
      runtime_.transport().mark_gone(dead);
      lost_senders_.forget_later(dead->id());
    }
    runtime_.transport().ledger().settle();
    on_settled_();
  }

  void forget_released() {
    std::erase_if(watched_, [&](const auto& entry) {
      const bool released = entry.second.peer.expired();
      if (released) caf_actor_.demonitor(entry.second.proxy, entry.second.monitor);
      return released;
    });
    prune_at_ = (2 * watched_.size()) + 16;
  }

  Runtime& runtime_;
  LostSenders& lost_senders_;
  UniqueFunction<void()> on_settled_;
  CafActor caf_actor_;
  std::unordered_map<NodeId, Watched> watched_;
  std::size_t prune_at_ = 0;
};

}  // namespace baton::detail
