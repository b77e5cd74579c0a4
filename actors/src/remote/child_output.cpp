#include "actors/src/remote/child_output.hpp"

#include <poll.h>
#include <unistd.h>

#include <thread>

#include "actors/src/remote/connection.hpp"

namespace baton::detail {
namespace {

std::shared_ptr<Connection> open_connection_to_parent(Runtime& runtime) {
  auto parent = std::dynamic_pointer_cast<Connection>(runtime.losses().parent());
  return parent && !parent->is_closed() ? parent : nullptr;
}

}  // namespace

void print_unfinished_lines(const Peer& child) noexcept {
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

bool post_to_parents_log(Runtime& runtime, std::string_view line) {
  const auto parent = open_connection_to_parent(runtime);
  if (parent) parent->post_log(LogLevel::info, line);
  return parent != nullptr;
}

bool flush_to_parent(Runtime& runtime, Timeout patience) {
  const auto parent = open_connection_to_parent(runtime);
  const auto deadline = Clock::now() + patience.length();
  while (parent && !parent->flush()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(Scheduler::kTick);
  }
  return true;
}

}  // namespace baton::detail
