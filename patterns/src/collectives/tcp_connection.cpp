#include "patterns/src/collectives/tcp_connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <tuple>

namespace baton::detail::collectives {
namespace {

Result<IpAddress> first_address_of(const HostPort& endpoint) {
  const auto addresses = BATON_TRY(IpAddress::resolve(endpoint));
  return addresses.front();
}

}  // namespace

Result<HostPort> parse_endpoint(std::string_view text) {
  if (auto endpoint = HostPort::parse(text); endpoint && endpoint->port != 0)
    return *std::move(endpoint);
  return Error(ErrorKind::invalid_argument,
               in_quotes(text) + " is not HOST:PORT, with a port from 1 to 65535");
}

Result<std::string> local_host_for(const HostPort& endpoint) {
  const auto address = BATON_TRY(first_address_of(endpoint));
  const auto socket = BATON_TRY(address.open_socket(SOCK_DGRAM));
  if (::connect(socket.get(), address.get(), address.size) != 0) {
    const int code = errno;
    return system_error("find a route to " + in_quotes(endpoint.host), code);
  }
  return BATON_TRY(IpAddress::of(socket)).in_numbers().host;
}

Result<TcpConnection> TcpConnection::connect(const HostPort& endpoint) {
  const auto address = BATON_TRY(first_address_of(endpoint));
  auto socket = BATON_TRY(address.open_socket());
  // Whatever goes wrong here goes wrong again in `flush`.
  std::ignore = ::connect(socket.get(), address.get(), address.size);
  return TcpConnection(std::move(socket));
}

TcpConnection::TcpConnection(Fd socket) : socket_(std::move(socket)) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that has been silent for 30 s counts as dead.
  set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
}

void TcpConnection::send(std::string_view text) {
  const std::uint32_t size = htonl(static_cast<std::uint32_t>(text.size()));
  unsent_.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

Result<bool> TcpConnection::flush() {
  while (!unsent_.empty()) {
    const auto sent = ::send(fd(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return false;
    if (sent < 0) return system_error("send", errno);
    unsent_.erase(0, sent);
  }
  return true;
}

Result<std::optional<std::string>> TcpConnection::receive() {
  while (true) {
    if (std::uint32_t size = 0; unread_.size() >= sizeof size) {
      std::memcpy(&size, unread_.data(), sizeof size);
      size = ntohl(size);
      if (size > kMaxText)
        return Error(ErrorKind::malformed, "the other end is no rank of Baton's");
      if (unread_.size() >= sizeof size + size) {
        std::optional text = unread_.substr(sizeof size, size);
        unread_.erase(0, sizeof size + size);
        return text;
      }
    }
    std::array<char, 4096> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const auto count = ::recv(fd(), bytes.data(), bytes.size(), 0);
    if (count < 0 && errno == EAGAIN) return std::optional<std::string>();
    if (count < 0) return system_error("receive", errno);
    if (count == 0) return Error(ErrorKind::closed, "its connection has closed");
    unread_.append(bytes.data(), count);
  }
}

void TcpConnection::shut_down() const noexcept { ::shutdown(fd(), SHUT_RDWR); }

Result<TcpListener> TcpListener::open(const HostPort& endpoint) {
  const auto address = BATON_TRY(first_address_of(endpoint));
  auto socket = BATON_TRY(address.open_socket());
  if (const int code = start_listening(socket, address); code != 0) {
    return system_error("listen at " + printable(endpoint.to_text()), code);
  }
  auto bound = BATON_TRY(IpAddress::of(socket)).in_numbers();
  return TcpListener(std::move(socket), std::move(bound));
}

Result<std::vector<TcpListener::Accepted>> TcpListener::admit() {
  for (std::size_t count = 0; count < kMaxSilent; ++count) {
    bool is_full = false;
    auto socket = Fd::open("let a rank in", [&] {
      const int fd = ::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      is_full = fd < 0 && (errno == EMFILE || errno == ENFILE);
      return fd;
    });
    if (is_full && silent_.empty()) return socket.error();
    if (is_full || silent_.size() == kMaxSilent) silent_.erase(silent_.begin());
    if (socket.is_err()) break;
    silent_.emplace_back(*std::move(socket));
  }
  std::vector<Accepted> callers;
  for (TcpConnection& connection : std::exchange(silent_, {})) {
    auto greeting = connection.receive();
    if (greeting.is_err()) continue;
    if (*greeting) {
      callers.push_back({std::move(connection), **std::move(greeting)});
    } else {
      silent_.push_back(std::move(connection));
    }
  }
  return callers;
}

}  // namespace baton::detail::collectives
