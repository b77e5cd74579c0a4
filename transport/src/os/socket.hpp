#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "baton/detail/fd.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// A connected Unix socket that keeps message boundaries and carries descriptors. No call but
/// `wait_readable` blocks, and none raises SIGPIPE.
class Socket {
 public:
  static constexpr std::size_t kMaxDescriptors = 4;

  struct Datagram {
    std::size_t size = 0;
    std::vector<Fd> descriptors;
  };

  Socket() = default;
  explicit Socket(Fd fd) : fd_(std::move(fd)) {}

  static Result<std::pair<Socket, Socket>> pair();

  /// Lets about `count` sent datagrams lie unread. The kernel limits the descriptors in flight per
  /// user, so without this one stopped peer could use up everybody's share.
  void limit_unread(int count) const noexcept;

  /// `full` when it may succeed later, `closed` when the other end is.
  Result<void> send(std::span<const std::byte> bytes, std::span<const int> descriptors) const;

  /// Copies the next datagram into `buffer` and leaves it queued, so that nothing is lost if its
  /// descriptors do not fit (`exhausted`). Empty when there is none yet; `closed` after the last.
  Result<std::optional<Datagram>> peek(std::span<std::byte> buffer) const;
  void pop() const noexcept;

  /// False if `deadline` passed first.
  [[nodiscard]] bool wait_readable(Deadline deadline) const noexcept;

  /// Fails the other end's sends from now on, without hanging up.
  void refuse_more() const noexcept;
  /// Hangs up. What has already arrived can still be read.
  void shut() const noexcept;
  [[nodiscard]] bool hung_up() const noexcept;

  /// The user who made the other end.
  [[nodiscard]] Result<uid_t> peer_user() const;

  [[nodiscard]] const Fd& fd() const noexcept { return fd_; }

 private:
  Fd fd_;
};

/// Waits until either descriptor is readable or has hung up. False at `deadline`.
bool poll_readable(int fd, Deadline deadline, int other_fd = -1) noexcept;

}  // namespace baton::detail
