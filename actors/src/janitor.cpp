#include "actors/src/janitor.hpp"

#include "actors/src/core.hpp"

namespace baton::detail {

Janitor::Janitor(Core& core) : core_(core), presence_(core.system(), Presence::Kind::local) {}

void Janitor::meet_new_peers() {
  for (const auto& entry : core_.transport().peers().take_new()) {
    const auto peer = entry.lock();
    if (!peer) continue;
    if (watched_.size() >= prune_at_) forget_released();
    const auto [place, is_new] = watched_.try_emplace(peer->id(), core_.system());
    Watched& watched = place->second;
    watched.peer = peer;
    if (is_new)
      watched.monitor =
          presence_.monitor(watched.proxy, [this, &watched] { on_down(watched.peer); });
  }
}

bool Janitor::inspect(NodeId node) {
  meet_new_peers();
  const auto found = watched_.find(node);
  if (found == watched_.end()) return false;
  if (const auto peer = found->second.peer.lock(); !peer || !peer->door()->hung_up()) return false;
  found->second.proxy.end(false);
  watched_.erase(found);
  return true;
}

void Janitor::on_down(const std::weak_ptr<Peer>& peer) {
  if (const auto dead = peer.lock()) {
    core_.transport().mark_gone(dead);
    core_.lost_senders().forget_later(dead->id());
  }
  core_.transport().ledger().settle();
  core_.remotes().forget_orphans();
}

void Janitor::forget_released() {
  std::erase_if(watched_, [&](const auto& entry) {
    const bool released = entry.second.peer.expired();
    if (released) presence_.demonitor(entry.second.proxy, entry.second.monitor);
    return released;
  });
  prune_at_ = (2 * watched_.size()) + 16;
}

void Janitor::close() { presence_.end(true); }

}  // namespace baton::detail
