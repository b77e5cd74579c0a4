#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "transport/src/memory/journal.hpp"
#include "transport/src/memory/link_memory.hpp"
#include "transport/src/os/crash_point.hpp"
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

  static Result<Introduction> from(Packet& packet, PeerTable& peers) {
    const std::size_t claims = packet.claimed ? 1 : 0;
    const bool has_journal = !packet.gone || packet.descriptors.size() > 1 + claims;
    Introduction introduction{.account = packet.account};
    introduction.peer = BATON_TRY(peers.admit(packet, claims + (has_journal ? 1 : 0)));
    if (has_journal) introduction.journal = BATON_TRY(JournalCursor::map(packet.descriptors[2]));
    if (packet.claimed)
      introduction.claim = BATON_TRY(OpenClaim::receive(packet.descriptors.back()));
    return introduction;
  }
};

/// The inner end of a node's peer socket, which never leaves the node. Any thread may drain it.
class PeerSocket {
 public:
  PeerSocket(Socket inner, PeerTable& peers, const Epoll& epoll)
      : inner_(std::move(inner)), peers_(peers), epoll_(epoll) {}

  /// Takes in all that has arrived, and wakes the service thread if anything has. `exhausted` when
  /// something could not be taken in, and is still there for the next call.
  Result<void> drain() {
    const std::scoped_lock lock(mutex_);
    while (true) {
      auto packet = peek_packet(inner_);
      if (packet.is_ok() && !*packet) return {};
      auto taken = packet.is_ok() ? take_in(**packet) : packet.error();
      if (taken.is_err() && taken.error().kind() == ErrorKind::exhausted) return taken;
      if (taken.is_err() && taken.error().kind() == ErrorKind::closed && locked_out_) return {};
      BATON_CRASH_POINT(peer_socket_received);
      // Garbage goes the same way. Every peer shares this socket, so there is no link to blame.
      if (taken.is_err()) fault_ = taken.error();
      inner_.pop();
      epoll_.wake();
    }
  }

  std::vector<Introduction> take_introductions() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(introductions_, {});
  }

  std::vector<IncomingLink> take_incoming_links() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(incoming_links_, {});
  }

  /// What was wrong with the last packet that was thrown away since the last call, if any.
  std::optional<Error> take_fault() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(fault_, std::nullopt);
  }

  /// Lets nothing more arrive. The peer socket does not hang up until it is destroyed.
  void lock_out() {
    const std::scoped_lock lock(mutex_);
    locked_out_ = true;
    inner_.refuse_more();
  }

  [[nodiscard]] bool is_locked_out() {
    const std::scoped_lock lock(mutex_);
    return locked_out_;
  }

 private:
  Result<void> take_in(Packet& packet) {
    if (packet.kind == Packet::Kind::account) {
      auto introduction = BATON_TRY(Introduction::from(packet, peers_));
      if (introduction.journal.data() == nullptr) {
        return Error(ErrorKind::malformed, "a holder was introduced without a journal");
      }
      introductions_.push_back(std::move(introduction));
    } else if (packet.kind == Packet::Kind::hello) {
      auto peer = BATON_TRY(peers_.admit(packet, 2));
      auto memory = BATON_TRY(LinkMemory::map(packet.descriptors[2]));
      incoming_links_.push_back({.peer = std::move(peer),
                                 .memory = std::move(memory),
                                 .socket = Socket(std::move(packet.descriptors[3]))});
    }
    return {};
  }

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
