#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

/// For a child that has ended: writes the lines that it had begun to this process's own streams.
inline void print_unfinished_lines(const Peer& child) noexcept {
  constexpr int kPatienceMs = 100;  // A reader that has stopped must not hold the node up.
  int stream = STDOUT_FILENO;
  for (const NodeRecord::UnfinishedLine& line : child.pool().record().unfinished_lines) {
    pollfd polled{.fd = stream++, .events = POLLOUT, .revents = 0};
    const std::size_t size = std::min<std::size_t>(line.size, line.bytes.size());
    if (size == 0 || ::poll(&polled, 1, kPatienceMs) != 1 || polled.revents != POLLOUT) continue;
    // With a newline, so that no other process's next line is joined to it.
    std::array<char, sizeof(line.bytes) + 1> ended{};
    *std::copy_n(line.bytes.begin(), size, ended.begin()) = '\n';
    [[maybe_unused]] const auto written = ::write(polled.fd, ended.data(), size + 1);
  }
}

}  // namespace baton::detail
