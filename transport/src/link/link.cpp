#include "transport/src/link/link.hpp"

#include <thread>

#include "transport/src/ledger/transport.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::detail {
namespace {

constexpr int kUnreadOnLink = 16;

LinkMemory::Direction& direction(const Mapping& memory, bool from_caller) {
  auto& link = memory.at<LinkMemory>(0);
  return from_caller ? link.from_caller : link.to_caller;
}

Result<Packet> await_packet(const Socket& socket, Deadline deadline) {
  while (socket.wait_readable(deadline)) {
    if (auto packet = BATON_TRY(peek_packet(socket))) {
      socket.pop();
      return *std::move(packet);
    }
  }
  return Error(ErrorKind::timed_out, "the peer did not answer in time");
}

Result<std::optional<IncomingLink>> read_hello(Transport& transport, const Socket& socket) {
  auto packet = BATON_TRY(peek_packet(socket));
  if (!packet) return std::nullopt;
  if (packet->kind != Packet::Kind::hello) {
    return Error(ErrorKind::malformed, "the peer did not begin with a hello");
  }
  auto peer = BATON_TRY(transport.peers().admit(*packet, 1));
  auto memory = BATON_TRY(LinkMemory::map(packet->descriptors[2]));
  return IncomingLink{.peer = std::move(peer), .memory = std::move(memory)};
}

}  // namespace

Result<std::unique_ptr<Link>> Link::dial(Transport& transport, std::shared_ptr<Peer> peer) {
  auto file = BATON_TRY(LinkMemory::create());
  auto memory = BATON_TRY(LinkMemory::map(file));
  auto ends = BATON_TRY(Socket::pair());
  auto link = std::make_unique<Link>(
      transport, IncomingLink{std::move(peer), std::move(memory), std::move(ends.first)},
      Side::caller);
  link->unsent_memory_ = std::move(file);
  link->unsent_socket_ = std::move(ends.second);
  return link;
}

Result<void> Link::announce() {
  if (!unsent_memory_) return {};
  BATON_CRASH_POINT(link_before_hello);
  auto sent = transport_->self()->present(*peer_->peer_socket(), {.kind = Packet::Kind::hello},
                                          &unsent_memory_, &unsent_socket_.fd());
  if (sent.is_err() && sent.error().kind() == ErrorKind::full) {
    transport_->retry_soon();
    return sent;
  }
  // If the peer socket is closed, this hangs the link up, and it ends like any other.
  unsent_memory_ = {};
  unsent_socket_ = {};
  if (sent.is_err()) writer_.close();
  BATON_CRASH_POINT(link_after_hello);
  return sent;
}

Result<std::unique_ptr<Link>> Link::greet(Transport& transport, Socket socket, Deadline deadline) {
  const auto file = BATON_TRY(LinkMemory::create());
  auto memory = BATON_TRY(LinkMemory::map(file));
  while (true) {
    const auto sent = transport.self()->present(socket, {.kind = Packet::Kind::hello}, &file);
    // A peer that has hung up may have said why first.
    if (sent.is_ok() || sent.error().kind() == ErrorKind::closed) break;
    if (Clock::now() >= deadline) return sent.error();
    if (socket.wait_readable(Clock::now() + std::chrono::milliseconds(2))) break;
  }
  auto packet = BATON_TRY(await_packet(socket, deadline));
  if (packet.kind == Packet::Kind::refusal) {
    return Error(ErrorKind::refused, "the peer refused: " + detail::in_quotes(packet.text));
  }
  if (packet.kind != Packet::Kind::welcome) {
    return Error(ErrorKind::malformed, "the peer did not answer the hello");
  }
  auto peer = BATON_TRY(transport.peers().admit(packet, 0));
  return std::make_unique<Link>(
      transport, IncomingLink{std::move(peer), std::move(memory), std::move(socket)}, Side::caller);
}

Result<std::unique_ptr<Link>> Link::answer(Transport& transport, Socket& socket) {
  auto incoming_link = read_hello(transport, socket);
  if (incoming_link.is_err()) {
    // Whatever its version, the peer can read ours from this.
    static_cast<void>(send_packet(
        socket, {.kind = Packet::Kind::refusal, .text = incoming_link.error().message()}));
    return incoming_link.error();
  }
  if (!*incoming_link) return nullptr;
  BATON_TRY(transport.self()->present(socket, {.kind = Packet::Kind::welcome}));
  socket.pop();
  (*incoming_link)->socket = std::move(socket);
  return std::make_unique<Link>(transport, **std::move(incoming_link), Side::host);
}

Result<std::unique_ptr<Link>> Link::await_hello(Transport& transport, Socket& socket) {
  while (true) {
    static_cast<void>(socket.wait_readable(kNever));
    auto link = answer(transport, socket);
    if (link.is_ok() ? *link != nullptr : link.error().kind() != ErrorKind::full) return link;
    // No event announces a free descriptor.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Link::Link(Transport& transport, IncomingLink parts, Side side)
    : transport_(transport.shared_from_this()),
      peer_(std::move(parts.peer)),
      memory_(std::make_shared<Mapping>(std::move(parts.memory))),
      socket_(std::move(parts.socket)),
      out_(direction(*memory_, side == Side::caller)),
      in_(direction(*memory_, side != Side::caller)),
      writer_(transport, *peer_, socket_, out_.ring),
      reader_(transport, socket_, in_.ring) {
  socket_.limit_unread(kUnreadOnLink);
  if (side == Side::host) BATON_CRASH_POINT(link_accepted);
}

Link::~Link() { transport_->epoll().remove(socket_.fd().get()); }

Result<void> Link::watch() {
  return transport_->epoll().add(socket_.fd(), Epoll::Interest::input,
                                 {.source = Event::Source::link, .id = id_});
}

void Link::shut() {
  writer_.close();
  socket_.shut();
}

}  // namespace baton::detail
