#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "baton/detail/ip.hpp"

// TCP that never blocks.

namespace baton::detail::collectives {

/// As `HostPort::parse`, for a place to call: `invalid_argument` if it is none, or has port 0.
Result<HostPort> parse_endpoint(std::string_view text);

/// The IP address of this host from which `endpoint` is reached. It sends nothing.
Result<std::string> local_host_for(const HostPort& endpoint);

/// A connection that carries texts. One thread may send while another receives.
class TcpConnection {
 public:
  static constexpr std::size_t kMaxText = 256 << 10;

  /// Only begins to. If that fails, the connection ends.
  static Result<TcpConnection> connect(const HostPort& endpoint);
  explicit TcpConnection(Fd socket);

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }

  /// Keeps what does not fit now for `flush`.
  void send(std::string_view text);
  /// True once nothing is left to send. Fails if the connection has ended.
  Result<bool> flush();

  /// Empty if no whole text has come. Fails if the connection has ended, or carries something else.
  Result<std::optional<std::string>> receive();

  /// Ends it at both ends, and wakes a thread that polls it.
  void shut_down() const noexcept;

 private:
  Fd socket_;
  std::string unsent_;
  std::string unread_;
};

/// Listens, and holds each caller until it has said something.
class TcpListener {
 public:
  /// With more than this many silent callers, the oldest is turned away.
  static constexpr std::size_t kMaxSilent = 512;

  /// With port 0, the system chooses one.
  static Result<TcpListener> open(const HostPort& endpoint);

  /// With the host as an IP address.
  [[nodiscard]] const HostPort& endpoint() const noexcept { return endpoint_; }

  struct Accepted {
    TcpConnection connection;
    std::string greeting;
  };
  /// Those whose first text has come since the last call.
  Result<std::vector<Accepted>> admit();

 private:
  TcpListener(Fd socket, HostPort endpoint)
      : socket_(std::move(socket)), endpoint_(std::move(endpoint)) {}

  Fd socket_;
  HostPort endpoint_;
  std::vector<TcpConnection> silent_;
};

}  // namespace baton::detail::collectives
