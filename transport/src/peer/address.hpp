#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transport/src/os/socket.hpp"

// Where unrelated programs meet. A bare name is an abstract socket of this user, which needs no
// file; `unix:PATH` is a socket file, which reaches across network namespaces.

namespace baton::detail {

/// What the kernel's name for a bare one begins with, after the NUL.
std::string abstract_prefix();

/// `invalid_argument`, saying what is wrong with it, unless it is one of the two.
Result<void> check_address(std::string_view address);

/// Whether the listener sees a name, which the kernel chooses, for a caller's socket.
enum class CallerName : std::uint8_t { none, any };

/// `not_found` when nobody listens there, `full` when the listener is too busy for now, and
/// `refused` unless it belongs to this user or to one of `granted`.
Result<Socket> connect_to(std::string_view address, std::span<const uid_t> granted,
                          CallerName name = CallerName::none);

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
  /// `unix:` and an absolute path, or empty if it has no file.
  [[nodiscard]] std::string file_address() const;

 private:
  Listener(Fd fd, std::vector<uid_t> granted) : fd_(std::move(fd)), granted_(std::move(granted)) {}

  Result<void> own_file(const std::string& path);

  Fd fd_;
  std::vector<uid_t> granted_;
  std::string path_;  // Of the file to remove, if it is still `inode_`.
  dev_t device_ = 0;
  ino_t inode_ = 0;
  Generation generation_;
};

}  // namespace baton::detail
