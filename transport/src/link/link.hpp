#pragma once

#include <memory>

#include "transport/src/link/link_reader.hpp"
#include "transport/src/link/link_writer.hpp"
#include "transport/src/memory/link_memory.hpp"

namespace baton::detail {

class Transport;

/// A connection between two nodes: a ring each way, and a socket that carries descriptors and hangs
/// up when either end dies. The socket's events are `link` events under `id()`.
class Link {
 public:
  enum class Side : std::uint8_t { caller, host };

  /// A link to a known peer, which learns of it from `announce`.
  static Result<std::unique_ptr<Link>> dial(Transport& transport, std::shared_ptr<Peer> peer);

  /// Says hello on a socket whose other end will `answer`, and waits for that.
  static Result<std::unique_ptr<Link>> greet(Transport& transport, Socket socket,
                                             Deadline deadline);

  /// Answers the hello on `socket`, or a peer that cannot be understood with the reason. Null, with
  /// `socket` left as it was, while there is none yet.
  static Result<std::unique_ptr<Link>> answer(Transport& transport, Socket& socket);
  /// The same, but it waits for the hello for as long as that takes.
  static Result<std::unique_ptr<Link>> await_hello(Transport& transport, Socket& socket);

  Link(Transport& transport, IncomingLink parts, Side side);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const std::shared_ptr<Peer>& peer() const noexcept { return peer_; }
  [[nodiscard]] LinkWriter& writer() noexcept { return writer_; }
  [[nodiscard]] LinkReader& reader() noexcept { return reader_; }

  /// The directions last as long as `memory()` is shared, which may be longer than the link.
  [[nodiscard]] const std::shared_ptr<Mapping>& memory() const noexcept { return memory_; }
  [[nodiscard]] LinkMemory::Direction& out() const noexcept { return out_; }
  [[nodiscard]] LinkMemory::Direction& in() const noexcept { return in_; }

  /// Sends a dialled link through the peer's peer socket, once, and waits for no answer. Send no
  /// frame until it has succeeded. Fails as `Socket::send`.
  Result<void> announce();

  /// Starts the socket's events.
  Result<void> watch();

  /// The first step in ending it: nothing more is sent, and the peer sees a hang-up. Then read what
  /// has arrived, and `LinkReader::seal`.
  void shut();

 private:
  std::shared_ptr<Transport> transport_;
  std::uint64_t id_ = random_id();
  std::shared_ptr<Peer> peer_;
  std::shared_ptr<Mapping> memory_;
  Socket socket_;
  LinkMemory::Direction& out_;
  LinkMemory::Direction& in_;
  LinkWriter writer_;
  LinkReader reader_;
  Fd unsent_memory_;
  Socket unsent_socket_;
};

}  // namespace baton::detail
