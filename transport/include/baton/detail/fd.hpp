#pragma once

#include <cerrno>
#include <string_view>
#include <utility>

#include "baton/detail/fork.hpp"
#include "baton/detail/text.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// An open, close-on-exec descriptor that no forked child keeps.
class Fd {
 public:
  Fd() = default;
  /// Takes over `fd`, which was opened while `table` existed.
  Fd(DescriptorTable& table, int fd) : fd_(fd) { table.add(fd); }
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Fd();

  /// The descriptor that `call` returns, or the error in trying to `action`. It must not block.
  template <class Call>
  static Result<Fd> open(std::string_view action, Call call) {
    DescriptorTable table;
    const auto fd = static_cast<int>(call());
    if (fd < 0) return system_error(action, errno);
    return Fd(table, fd);
  }

  /// -1 in a forked child, where the number may have come to mean something else.
  [[nodiscard]] int get() const noexcept { return generation_.inherited() ? -1 : fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

  /// For a fork hook: the child that is about to be made does not close this one.
  void spare_at_fork() const;
  /// In that child: the descriptor as its own, once. Empty unless it was spared.
  [[nodiscard]] Fd take_spared() const;

 private:
  int fd_ = -1;
  Generation generation_;
};

/// A descriptor that is readable from `set` until `clear`.
class EventFd {
 public:
  static Result<EventFd> create();

  void set() const noexcept;
  void clear() const noexcept;
  [[nodiscard]] const Fd& fd() const noexcept { return fd_; }

 private:
  explicit EventFd(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace baton::detail
