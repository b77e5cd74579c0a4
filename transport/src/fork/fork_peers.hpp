#pragma once

#include <memory>
#include <unordered_map>

#include "transport/src/peer/peer.hpp"

// A forked child keeps the pool and the outer end of the peer socket of each node that its parent
// knew, so that the refs which it inherits can reach their actors. Neither hides a node's death,
// and nobody is told: it costs a fork no system call.

namespace baton::detail {

class Transport;

/// The nodes that one fork passes on. Only the fork hooks use it.
class ForkPeers {
 public:
  /// Starts with those that this process has itself inherited.
  ForkPeers();

  /// Adds the node of `transport`, and its peers.
  void add(Transport& transport);
  void finish_in_child() &&;

 private:
  struct Spared {
    std::shared_ptr<Peer> peer;
    std::shared_ptr<const Socket> peer_socket;
  };

  void add(std::shared_ptr<Peer> peer);

  std::unordered_map<NodeId, Spared> spared_;
};

/// What `PeerTable::admit` takes, for a node that a fork has passed on to this process. `not_found`
/// for any other, such as one that had ended by then. It takes no lock that a fork can leave held.
Result<Packet> present_inherited(NodeId node);

}  // namespace baton::detail
