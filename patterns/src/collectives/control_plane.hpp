#pragma once

#include <memory>
#include <string>
#include <vector>

#include "patterns/src/collectives/control_message.hpp"
#include "patterns/src/collectives/place.hpp"
#include "patterns/src/collectives/wait_limit.hpp"

namespace baton::detail::collectives {

/// Takes messages between every two ranks, in order, to the channel that each gave it. It monitors
/// the others: after the last message of one that has died comes a `death`.
class ControlPlane {
 public:
  virtual ~ControlPlane() = default;

  /// How the others reach this rank: one line of text.
  [[nodiscard]] virtual std::string contact() const = 0;

  /// Once, with every rank's contact.
  virtual Result<void> connect(Place place, const std::vector<std::string>& contacts,
                               WaitLimit& limit) = 0;

  /// A message to a rank that has died is dropped.
  virtual Result<void> send(int to, ControlMessage message, Timeout timeout) = 0;
};

/// Over the node's links, so on one host. `address` is as for `Node::listen`, or empty.
Result<std::unique_ptr<ControlPlane>> open_link_control_plane(const Node& node,
                                                              const std::string& address,
                                                              Sender<ControlMessage> inbox);

/// Over TCP, from `host`. It carries no pieces, and triggers `abort_signal` when a rank takes no
/// more steps.
Result<std::unique_ptr<ControlPlane>> open_tcp_control_plane(
    const Node& node, const std::string& host, Sender<ControlMessage> inbox,
    std::shared_ptr<AbortSignal> abort_signal);

}  // namespace baton::detail::collectives
