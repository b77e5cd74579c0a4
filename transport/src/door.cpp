#include "transport/src/door.hpp"

#include "transport/src/crash_point.hpp"
#include "transport/src/journal.hpp"
#include "transport/src/link_memory.hpp"

namespace baton::detail {

Result<Introduction> Introduction::from(Packet& packet, PeerTable& peers) {
  const std::size_t claims = packet.claimed ? 1 : 0;
  const bool has_journal = !packet.gone || packet.descriptors.size() > 1 + claims;
  Introduction introduction{.seat = packet.seat};
  introduction.peer = BATON_TRY(peers.admit(packet, claims + (has_journal ? 1 : 0)));
  if (has_journal) introduction.journal = BATON_TRY(JournalCursor::map(packet.descriptors[2]));
  if (packet.claimed) introduction.claim = BATON_TRY(OpenClaim::receive(packet.descriptors.back()));
  return introduction;
}

Result<void> Door::drain() {
  const std::scoped_lock lock(mutex_);
  while (true) {
    auto packet = peek_packet(inner_);
    if (packet.is_ok() && !*packet) return {};
    auto taken = packet.is_ok() ? take_in(**packet) : packet.error();
    if (taken.is_err() && taken.error().kind() == ErrorKind::exhausted) return taken;
    if (taken.is_err() && taken.error().kind() == ErrorKind::closed && locked_out_) return {};
    BATON_CRASH_POINT(door_received);
    // Garbage goes the same way. Every peer shares this socket, so there is no link to blame.
    if (taken.is_err()) fault_ = taken.error();
    inner_.pop();
    epoll_.wake();
  }
}

Result<void> Door::take_in(Packet& packet) {
  if (packet.kind == Packet::Kind::seat) {
    auto introduction = BATON_TRY(Introduction::from(packet, peers_));
    if (introduction.journal.data() == nullptr) {
      return Error(ErrorKind::malformed, "a holder was introduced without a journal");
    }
    introductions_.push_back(std::move(introduction));
  } else if (packet.kind == Packet::Kind::hello) {
    auto peer = BATON_TRY(peers_.admit(packet, 2));
    auto memory = BATON_TRY(LinkMemory::map(packet.descriptors[2]));
    visitors_.push_back({.peer = std::move(peer),
                         .memory = std::move(memory),
                         .socket = Socket(std::move(packet.descriptors[3]))});
  }
  return {};
}

std::vector<Introduction> Door::take_introductions() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(introductions_, {});
}

std::vector<Visitor> Door::take_visitors() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(visitors_, {});
}

std::optional<Error> Door::take_fault() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(fault_, std::nullopt);
}

void Door::lock_out() {
  const std::scoped_lock lock(mutex_);
  locked_out_ = true;
  inner_.refuse_more();
}

bool Door::is_locked_out() {
  const std::scoped_lock lock(mutex_);
  return locked_out_;
}

}  // namespace baton::detail
