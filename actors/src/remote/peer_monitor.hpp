#pragma once

#include <memory>
#include <unordered_map>

#include "actors/src/runtime/caf_actor.hpp"
#include "transport/src/os/ids.hpp"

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
  PeerMonitor(Runtime& runtime, LostSenders& lost_senders, UniqueFunction<void()> on_settled);

  /// Starts to monitor the peers that have appeared.
  void meet_new_peers();

  /// Ends the peer's proxy if its peer socket has hung up. True if it has.
  bool inspect(NodeId node);

  void close();

 private:
  struct Watched {
    explicit Watched(const ActorSystem& system) : proxy(system, CafActor::Kind::proxy) {}

    CafActor proxy;
    std::weak_ptr<Peer> peer;
    CafActor::MonitorId monitor = 0;
  };

  void on_down(const std::weak_ptr<Peer>& peer);
  void forget_released();

  Runtime& runtime_;
  LostSenders& lost_senders_;
  UniqueFunction<void()> on_settled_;
  CafActor caf_actor_;
  std::unordered_map<NodeId, Watched> watched_;
  std::size_t prune_at_ = 0;
};

}  // namespace baton::detail
