#include "actors/src/remote/peer_monitor.hpp"

#include "actors/src/mailbox/lost_senders.hpp"

namespace baton::detail {

PeerMonitor::PeerMonitor(Runtime& runtime, LostSenders& lost_senders,
                         UniqueFunction<void()> on_settled)
    : runtime_(runtime),
      lost_senders_(lost_senders),
      on_settled_(std::move(on_settled)),
      caf_actor_(runtime.system(), CafActor::Kind::local) {}

void PeerMonitor::meet_new_peers() {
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

bool PeerMonitor::inspect(NodeId node) {
  meet_new_peers();
  const auto found = watched_.find(node);
  if (found == watched_.end()) return false;
  if (const auto peer = found->second.peer.lock(); !peer || !peer->peer_socket()->hung_up())
    return false;
  found->second.proxy.end(false);
  watched_.erase(found);
  return true;
}

void PeerMonitor::on_down(const std::weak_ptr<Peer>& peer) {
  if (const auto dead = peer.lock()) {
    runtime_.transport().mark_gone(dead);
    lost_senders_.forget_later(dead->id());
  }
  runtime_.transport().ledger().settle();
  on_settled_();
}

void PeerMonitor::forget_released() {
  std::erase_if(watched_, [&](const auto& entry) {
    const bool released = entry.second.peer.expired();
    if (released) caf_actor_.demonitor(entry.second.proxy, entry.second.monitor);
    return released;
  });
  prune_at_ = (2 * watched_.size()) + 16;
}

void PeerMonitor::close() { caf_actor_.end(true); }

}  // namespace baton::detail
