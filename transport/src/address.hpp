#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transport/src/socket.hpp"

// Where unrelated programs meet. A bare name is an abstract socket of this user, which needs no
// file; `unix:PATH` is a socket file, which reaches across network namespaces.

namespace baton::detail {

/// `refused` unless the other end of `socket` belongs to this user or to one of `granted`.
Result<void> check_user(const Socket& socket, std::span<const uid_t> granted);

/// `not_found` when nobody listens there, and `full` when the listener is too busy for now.
Result<Socket> connect_to(std::string_view address, std::span<const uid_t> granted);

class Listener {
 public:
  /// `invalid_argument` if the address is bad or taken. A socket file whose listener has died is
  /// replaced. The file is this user's alone unless others are `granted`.
  static Result<Listener> open(std::string_view address, std::vector<uid_t> granted);

  Listener(Listener&& other) noexcept = default;
  Listener& operator=(Listener&&) = delete;
  ~Listener();

  /// The next caller, if there is one. A stranger is turned away, and reported as `refused`.
  [[nodiscard]] Result<std::optional<Socket>> accept() const;

  [[nodiscard]] const Fd& fd() const noexcept { return fd_; }

 private:
  Listener(Fd fd, std::vector<uid_t> granted) : fd_(std::move(fd)), granted_(std::move(granted)) {}

  Fd fd_;
  std::vector<uid_t> granted_;
  std::string path_;  // Of the file to remove, if it is still `inode_`.
  ino_t inode_ = 0;
};

}  // namespace baton::detail
