#pragma once

#include "baton/testing/ranks.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// The node through which the ranks of one run reach each other. Its only actor, the coordinator,
/// keeps their barrier and the messages that they have yet to receive.
class CoordinatorNode {
 public:
  static Result<CoordinatorNode> start(int size, Value argument);

  [[nodiscard]] ActorId coordinator() const { return coordinator_.id(); }

  /// Links to the node that calls `join_coordinator` with the other end of `socket`.
  Result<void> admit(Socket socket, Deadline deadline) const;

  /// Fails whoever waits, now or later, for something that `rank` has not done.
  void announce_return(int rank) const;

 private:
  CoordinatorNode(Node node, ActorRef<RankCoordinator> coordinator)
      : node_(std::move(node)), coordinator_(std::move(coordinator)) {}

  Node node_;
  ActorRef<RankCoordinator> coordinator_;
};

Result<ActorRef<RankCoordinator>> join_coordinator(const Node& node, Socket socket,
                                                   ActorId coordinator);

}  // namespace baton::detail
