#include "transport/src/peer/address.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <thread>

#include "transport/src/peer/packet.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr std::size_t kMaxNameBytes = 80;

/// What a user namespace shows in place of every user whom it does not map.
constexpr uid_t kUnmappedUser = 65534;

constexpr std::chrono::milliseconds kFolderPatience{250};

struct SocketAddress {
  sockaddr_un raw{.sun_family = AF_UNIX};
  socklen_t size = 0;
  std::string path;  // Empty for an abstract socket.

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&raw); }
};

Result<SocketAddress> parse(std::string_view address) {
  const auto bad = [&](std::string_view why) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the address {} {}", in_quotes(address), why));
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
    return bad("has an unknown scheme: use a name without a colon, unix:PATH or tls://HOST:PORT");
  } else if (address.empty() || address.size() > kMaxNameBytes) {
    return bad(fmt::format("must have 1 to {} bytes", kMaxNameBytes));
  } else {
    name = fmt::format("{}{}{}", '\0', abstract_prefix(), address);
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

/// Keeps another listener from taking a file that is bound, but not yet listening, for a stale one.
/// The lock is only a courtesy: whoever keeps it, by being stopped perhaps, is not waited for.
/// `flock` has no timeout, so this tries again and again.
Fd lock_folder(const SocketAddress& address) {
  if (address.path.empty()) return {};
  const auto name = (std::filesystem::path(".") / address.path).parent_path();
  auto folder = Fd::open("open a folder", [&] {
                  return ::open(name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
                }).unwrap_or({});
  const auto deadline = Clock::now() + kFolderPatience;
  while (folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return folder;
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

bool some_users_are_unmapped() {
  uid_t inside = 0;
  uid_t outside = 0;
  uid_t count = std::numeric_limits<uid_t>::max();
  if (std::ifstream map("/proc/self/uid_map"); map && !(map >> inside >> outside >> count)) {
    return true;
  }
  return count != std::numeric_limits<uid_t>::max();
}

Result<void> check_user(const Socket& socket, std::span<const uid_t> granted) {
  const uid_t user = BATON_TRY(socket.peer_user());
  if (user == kUnmappedUser && some_users_are_unmapped()) {
    return Error(ErrorKind::refused,
                 fmt::format("the peer appears as user {}, which in this user namespace may be "
                             "anybody: run it as another user that the namespace maps",
                             user));
  }
  if (user == ::geteuid() || std::ranges::find(granted, user) != granted.end()) return {};
  return Error(ErrorKind::refused,
               fmt::format("user {} does not accept user {} as a peer: add it to trusted_users in "
                           "the node's options",
                           ::geteuid(), user));
}

}  // namespace

std::string abstract_prefix() { return fmt::format("baton/{}/", ::geteuid()); }

Result<void> check_address(std::string_view address) {
  BATON_TRY(parse(address));
  return {};
}

Result<Socket> connect_to(std::string_view address, std::span<const uid_t> granted,
                          CallerName name) {
  const auto parsed = BATON_TRY(parse(address));
  Socket socket(BATON_TRY(open_socket()));
  if (name == CallerName::any &&
      ::bind(socket.fd().get(), parsed.get(), sizeof(sa_family_t)) != 0) {
    return system_error("name a socket", errno);
  }
  if (::connect(socket.fd().get(), parsed.get(), parsed.size) != 0) {
    const int code = errno;
    if (code == ECONNREFUSED || code == ENOENT) {
      return Error(ErrorKind::not_found, fmt::format("nobody listens at {}", in_quotes(address)));
    }
    auto error = system_error(fmt::format("connect to {}", in_quotes(address)), code);
    if (code == EAGAIN) return Error(ErrorKind::full, error.message());
    if (code != EACCES) return error;
    return Error(ErrorKind::refused,
                 error.message() + ": its listener must have this user in trusted_users");
  }
  BATON_TRY(check_user(socket, granted));
  return socket;
}

Result<Listener> Listener::open(std::string_view address, std::vector<uid_t> granted) {
  const auto parsed = BATON_TRY(parse(address));
  Listener listener(BATON_TRY(open_socket()), std::move(granted));
  const int fd = listener.fd_.get();
  const auto failure = [&](int code) {
    return system_error("listen at " + in_quotes(address), code);
  };
  const Fd lock = lock_folder(parsed);
  remove_if_stale(parsed);
  // The file that `bind` makes takes its mode from the socket, so it is never open to others.
  ::fchmod(fd, S_IRUSR | S_IWUSR);
  if (::bind(fd, parsed.get(), parsed.size) != 0) {
    if (errno != EADDRINUSE) return failure(errno);
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the address {} is taken: choose another, or end the program that "
                             "has it",
                             in_quotes(address)));
  }
  if (!parsed.path.empty()) BATON_TRY(listener.own_file(parsed.path));
  if (::listen(fd, SOMAXCONN) != 0) return failure(errno);
  return listener;
}

Result<void> Listener::own_file(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0)
    return system_error("find " + detail::in_quotes(path), errno);
  std::error_code ignored;
  path_ = std::filesystem::absolute(path, ignored);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  // To connect takes the right to write. Who is let in is decided in `accept`.
  constexpr mode_t kOpenToCallers = S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH;
  if (granted_.empty() ||
      ::fchmodat(AT_FDCWD, path.c_str(), kOpenToCallers, AT_SYMLINK_NOFOLLOW) == 0) {
    return {};
  }
  return system_error(fmt::format("open {} to trusted_users", detail::in_quotes(path)), errno);
}

Listener::~Listener() {
  if (!fd_ || path_.empty() || generation_.inherited()) return;
  struct stat status{};
  if (::lstat(path_.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_) {
    ::unlink(path_.c_str());
  }
}

std::string Listener::file_address() const {
  return path_.empty() ? "" : std::string(kUnixScheme) + path_;
}

Result<std::optional<Socket>> Listener::accept() const {
  // Asked first: with no descriptor to spare, `accept4` fails whether or not anybody is calling.
  pollfd entry{.fd = fd_.get(), .events = POLLIN};
  if (::poll(&entry, 1, 0) == 0) return std::nullopt;
  auto fd = Fd::open("accept a caller",
                     [&] { return ::accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC); });
  Socket socket(BATON_TRY(std::move(fd)));
  if (auto allowed = check_user(socket, granted_); allowed.is_err()) {
    static_cast<void>(
        send_packet(socket, {.kind = Packet::Kind::refusal, .text = allowed.error().message()}));
    return allowed.error();
  }
  return socket;
}

}  // namespace baton::detail
