#include "transport/src/os/socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace baton::detail {
namespace {

/// A `msghdr` with one buffer and room for descriptors.
struct Header {
  Header(const void* data, std::size_t size, std::size_t descriptors)
      : buffer{.iov_base = const_cast<void*>(data), .iov_len = size} {
    message.msg_iov = &buffer;
    message.msg_iovlen = 1;
    if (descriptors == 0) return;
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(descriptors * sizeof(int));
  }

  iovec buffer;
  alignas(
      cmsghdr) std::array<std::byte, CMSG_SPACE(Socket::kMaxDescriptors * sizeof(int))> control{};
  msghdr message{};
};

void adopt_descriptors(DescriptorTable& table, msghdr& message, std::vector<Fd>& descriptors) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
      descriptors.emplace_back(table, fd);
    }
  }
}

Error hung_up_error() { return {ErrorKind::closed, "the peer hung up"}; }

}  // namespace

Result<std::pair<Socket, Socket>> Socket::pair() {
  DescriptorTable table;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return system_error("create a socket pair", errno);
  }
  return std::pair(Socket(Fd(table, ends[0])), Socket(Fd(table, ends[1])));
}

void Socket::limit_unread(int count) const noexcept {
  // The kernel charges a small datagram about 768 bytes, and doubles what it is given here.
  const int bytes = count * 768 / 2;
  ::setsockopt(fd_.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
}

Result<void> Socket::send(std::span<const std::byte> bytes,
                          std::span<const int> descriptors) const {
  Header header(bytes.data(), bytes.size(), descriptors.size());
  if (cmsghdr* part = CMSG_FIRSTHDR(&header.message)) {
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(part), descriptors.data(), descriptors.size_bytes());
  }
  if (::sendmsg(fd_.get(), &header.message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return {};
  const int code = errno;
  if (code == EAGAIN || code == ETOOMANYREFS || code == ENOBUFS || code == ENOMEM) {
    return Error(ErrorKind::full, system_error("pass descriptors to a peer", code).message());
  }
  return hung_up_error();
}

Result<std::optional<Socket::Datagram>> Socket::peek(std::span<std::byte> buffer) const {
  while (true) {
    Header header(buffer.data(), buffer.size(), kMaxDescriptors);
    Datagram datagram;
    datagram.descriptors.reserve(kMaxDescriptors);
    ssize_t size = 0;
    int code = 0;
    {
      DescriptorTable table;
      size = ::recvmsg(fd_.get(), &header.message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
      code = errno;
      if (size >= 0) adopt_descriptors(table, header.message, datagram.descriptors);
    }
    // A peer that dies with unread data causes this once, ahead of what it had sent.
    if (size < 0 && code == ECONNRESET) continue;
    if (size < 0 && code == EAGAIN) return std::nullopt;
    if (size <= 0) return hung_up_error();
    if ((header.message.msg_flags & MSG_CTRUNC) != 0 &&
        datagram.descriptors.size() < kMaxDescriptors) {
      return system_error("receive descriptors from a peer", EMFILE);
    }
    datagram.size = static_cast<std::size_t>(size);
    return datagram;
  }
}

void Socket::pop() const noexcept {
  while (::recv(fd_.get(), nullptr, 0, MSG_DONTWAIT) < 0 && errno == ECONNRESET) {
  }
}

bool poll_readable(int fd, Deadline deadline, int other_fd) noexcept {
  std::array entries{pollfd{.fd = fd, .events = POLLIN}, pollfd{.fd = other_fd, .events = POLLIN}};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const auto timeout = static_cast<int>(std::clamp<long>(left, 0, 60'000));
    if (::poll(entries.data(), other_fd < 0 ? 1 : 2, timeout) > 0) return true;
    if (left <= 0) return false;
  }
}

bool Socket::wait_readable(Deadline deadline) const noexcept {
  return poll_readable(fd_.get(), deadline);
}

void Socket::refuse_more() const noexcept { ::shutdown(fd_.get(), SHUT_RD); }

void Socket::shut() const noexcept { ::shutdown(fd_.get(), SHUT_RDWR); }

bool Socket::hung_up() const noexcept {
  pollfd entry{.fd = fd_.get()};
  return ::poll(&entry, 1, 0) > 0 && (entry.revents & POLLHUP) != 0;
}

Result<uid_t> Socket::peer_user() const {
  ucred credentials{};
  socklen_t size = sizeof(credentials);
  if (::getsockopt(fd_.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return system_error("ask who is at the other end of a socket", errno);
  }
  return credentials.uid;
}

}  // namespace baton::detail
