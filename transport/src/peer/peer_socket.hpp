#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "transport/src/peer/peer.hpp"

namespace baton::detail {

/// What a hello brings: the makings of a link.
struct IncomingLink {
  std::shared_ptr<Peer> peer;
  Mapping memory;
  Socket socket;
};

/// What an account packet brings. `peer` is the owner to a holder, and the holder to an owner.
struct Introduction {
  AccountId account = 0;
  std::shared_ptr<Peer> peer;
  Mapping journal;  ///< None for a holder whose owner is gone.
  OpenClaim claim;  ///< A holder's, on the owner's pool.

  static Result<Introduction> from(Packet& packet, PeerTable& peers);
};

/// The inner end of a node's peer socket, which never leaves the node. Any thread may drain it.
class PeerSocket {
 public:
  PeerSocket(Socket inner, PeerTable& peers, const Epoll& epoll)
      : inner_(std::move(inner)), peers_(peers), epoll_(epoll) {}

  /// Takes in all that has arrived, and wakes the service thread if anything has. `exhausted` when
  /// something could not be taken in, and is still there for the next call.
  Result<void> drain();

  std::vector<Introduction> take_introductions();
  std::vector<IncomingLink> take_incoming_links();
  /// What was wrong with the last packet that was thrown away since the last call, if any.
  std::optional<Error> take_fault();

  /// Lets nothing more arrive. The peer socket does not hang up until it is destroyed.
  void lock_out();
  [[nodiscard]] bool is_locked_out();

 private:
  Result<void> take_in(Packet& packet);

  Socket inner_;
  PeerTable& peers_;
  const Epoll& epoll_;
  std::mutex mutex_;
  bool locked_out_ = false;
  std::vector<Introduction> introductions_;
  std::vector<IncomingLink> incoming_links_;
  std::optional<Error> fault_;
};

}  // namespace baton::detail
