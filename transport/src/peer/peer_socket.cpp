#include "transport/src/peer/peer_socket.hpp"

#include "transport/src/memory/journal.hpp"
#include "transport/src/memory/link_memory.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {

Result<Introduction> Introduction::from(Packet& packet, PeerTable& peers) {
  const std::size_t claims = packet.claimed ? 1 : 0;
  const bool has_journal = !packet.gone || packet.descriptors.size() > 1 + claims;
  Introduction introduction{.account = packet.account};
  introduction.peer = BATON_TRY(peers.admit(packet, claims + (has_journal ? 1 : 0)));
  if (has_journal) introduction.journal = BATON_TRY(JournalCursor::map(packet.descriptors[2]));
  if (packet.claimed) introduction.claim = BATON_TRY(OpenClaim::receive(packet.descriptors.back()));
  return introduction;
}

Result<void> PeerSocket::drain() {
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

Result<void> PeerSocket::take_in(Packet& packet) {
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

std::vector<Introduction> PeerSocket::take_introductions() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(introductions_, {});
}

std::vector<IncomingLink> PeerSocket::take_incoming_links() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(incoming_links_, {});
}

std::optional<Error> PeerSocket::take_fault() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(fault_, std::nullopt);
}

void PeerSocket::lock_out() {
  const std::scoped_lock lock(mutex_);
  locked_out_ = true;
  inner_.refuse_more();
}

bool PeerSocket::is_locked_out() {
  const std::scoped_lock lock(mutex_);
  return locked_out_;
}

}  // namespace baton::detail
