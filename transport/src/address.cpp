#include "transport/src/address.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "transport/src/packet.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr std::size_t kMaxNameBytes = 80;

struct SocketAddress {
  sockaddr_un raw{.sun_family = AF_UNIX};
  socklen_t size = 0;
  std::string path;  // Empty for an abstract socket.

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&raw); }
};

Result<SocketAddress> parse(std::string_view address) {
  const auto bad = [&](std::string_view why) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the address {} {}", quoted(address), why));
  };
  SocketAddress parsed;
  std::string name;
  if (address.find('\0') != std::string_view::npos) return bad("contains a NUL");
  if (address.starts_with(kUnixScheme)) {
    name = parsed.path = address.substr(kUnixScheme.size());
    if (name.empty() || name.size() >= sizeof(parsed.raw.sun_path)) {
      return bad(fmt::format("needs a path of 1 to {} bytes", sizeof(parsed.raw.sun_path) - 1));
    }
  } else if (address.find(':') != std::string_view::npos) {
    return bad("has an unknown scheme: use a name without a colon, or unix:PATH");
  } else if (address.empty() || address.size() > kMaxNameBytes) {
    return bad(fmt::format("must have 1 to {} bytes", kMaxNameBytes));
  } else {
    name = fmt::format("{}baton/{}/{}", '\0', ::geteuid(), address);
  }
  std::ranges::copy(name, std::begin(parsed.raw.sun_path));
  parsed.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  return parsed;
}

Result<Fd> open_socket() {
  return Fd::open("create a socket", [] {
    return ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  });
}

/// Removes the socket file that a killed listener left.
void remove_if_stale(const SocketAddress& address) {
  struct stat status{};
  if (address.path.empty() || ::lstat(address.path.c_str(), &status) != 0) return;
  const auto probe = open_socket();
  if (S_ISSOCK(status.st_mode) && probe.is_ok() &&
      ::connect(probe->get(), address.get(), address.size) != 0 && errno == ECONNREFUSED) {
    ::unlink(address.path.c_str());
  }
}

}  // namespace

Result<void> check_user(const Socket& socket, std::span<const uid_t> granted) {
  const uid_t user = BATON_TRY(socket.peer_user());
  if (user == ::geteuid() || std::ranges::find(granted, user) != granted.end()) return {};
  return Error(ErrorKind::refused,
               fmt::format("user {} does not accept user {} as a peer: add it to trusted_users in "
                           "the node's options",
                           ::geteuid(), user));
}

Result<Socket> connect_to(std::string_view address, std::span<const uid_t> granted) {
  const auto parsed = BATON_TRY(parse(address));
  Socket socket(BATON_TRY(open_socket()));
  if (::connect(socket.fd().get(), parsed.get(), parsed.size) != 0) {
    const int code = errno;
    if (code == ECONNREFUSED || code == ENOENT) {
      return Error(ErrorKind::not_found, fmt::format("nobody listens at {}", quoted(address)));
    }
    auto error = system_error(fmt::format("connect to {}", quoted(address)), code);
    if (code == EAGAIN) return Error(ErrorKind::full, error.message());
    return code == EACCES ? Error(ErrorKind::refused, error.message()) : error;
  }
  BATON_TRY(check_user(socket, granted));
  return socket;
}

Result<Listener> Listener::open(std::string_view address, std::vector<uid_t> granted) {
  const auto parsed = BATON_TRY(parse(address));
  Listener listener(BATON_TRY(open_socket()), std::move(granted));
  const int fd = listener.fd_.get();
  remove_if_stale(parsed);
  // The file that `bind` makes takes its mode from the socket, so it is never open to others.
  ::fchmod(fd, S_IRUSR | S_IWUSR);
  if (::bind(fd, parsed.get(), parsed.size) != 0) {
    if (errno != EADDRINUSE)
      return system_error(fmt::format("listen at {}", quoted(address)), errno);
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the address {} is taken: choose another, or end the program that "
                             "has it",
                             quoted(address)));
  }
  if (struct stat status{}; !parsed.path.empty() && ::stat(parsed.path.c_str(), &status) == 0) {
    std::error_code ignored;
    listener.path_ = std::filesystem::absolute(parsed.path, ignored);
    listener.inode_ = status.st_ino;
    // To connect takes the right to write. Who is let in is decided in `accept`.
    if (!listener.granted_.empty())
      ::chmod(parsed.path.c_str(), S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH);
  }
  if (::listen(fd, SOMAXCONN) != 0) {
    return system_error(fmt::format("listen at {}", quoted(address)), errno);
  }
  return listener;
}

Listener::~Listener() {
  struct stat status{};
  if (fd_ && ::stat(path_.c_str(), &status) == 0 && status.st_ino == inode_)
    ::unlink(path_.c_str());
}

Result<std::optional<Socket>> Listener::accept() const {
  bool none = false;
  auto fd = Fd::open("accept a peer", [&] {
    const int accepted = ::accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    none = accepted < 0 && errno == EAGAIN;
    return accepted;
  });
  if (none) return std::nullopt;
  Socket socket(BATON_TRY(std::move(fd)));
  if (auto allowed = check_user(socket, granted_); allowed.is_err()) {
    static_cast<void>(
        send_packet(socket, {.kind = Packet::Kind::refusal, .text = allowed.error().message()}));
    return allowed.error();
  }
  return socket;
}

}  // namespace baton::detail
