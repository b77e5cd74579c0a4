#pragma once

#include "baton/testing/ranks.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// The node through which the ranks of one run reach each other. Its only actor, the switchboard,
/// keeps their barrier and the messages that they have yet to receive.
class Hub {
 public:
  static Result<Hub> start(int size, Value argument);

  [[nodiscard]] ActorId switchboard() const { return switchboard_.id(); }

  /// Links to the node that calls `join_hub` with the other end of `socket`.
  Result<void> admit(Socket socket, Deadline deadline) const;

  /// Fails whoever waits, now or later, for something that `rank` has not done.
  void announce_return(int rank) const;

 private:
  Hub(Node node, ActorRef<Switchboard> switchboard)
      : node_(std::move(node)), switchboard_(std::move(switchboard)) {}

  Node node_;
  ActorRef<Switchboard> switchboard_;
};

Result<ActorRef<Switchboard>> join_hub(const Node& node, Socket socket, ActorId switchboard);

}  // namespace baton::detail
