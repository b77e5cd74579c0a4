#include "cli/src/survey.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <optional>

#include "actors/src/inspection/inspect_address.hpp"
#include "actors/src/inspection/inspect_server.hpp"

namespace baton::cli {
namespace {

using detail::InspectAddress;
using detail::Socket;

/// Each takes a descriptor, and `baton metrics` may be making four surveys.
constexpr std::size_t kCallsAtOnce = 200;

struct Call {
  NodeStatus status;
  Socket socket;  // Not open if the outcome is known already.
};

void note_silence(NodeStatus& status) {
  const char state = Process::read(status.process.pid).state;
  if (state == 'T' || state == 't') {
    status.state = NodeStatus::State::stopped;
    status.fault = state == 't' ? "a debugger holds it"
                                : fmt::format("`kill -CONT {}` resumes it", status.process.pid);
  } else {
    status.state = NodeStatus::State::silent;
    status.fault = "it may be frozen, out of descriptors, or slower than --timeout";
  }
}

/// Empty for a node that is out of scope, has gone, or is another user's.
std::optional<Call> place_call(const InspectAddress& address, const Scope& scope) {
  static const auto kOwnNamespace = InspectAddress::of(0).pid_namespace;
  Call call{.status = {.node = address.node}};
  Process& process = call.status.process;
  if (address.pid_namespace == kOwnNamespace) {
    process = Process::read(address.pid);
    if (!scope.has(process)) return std::nullopt;
  }
  // Calls to a stopped node would pile up, for it to clear when it resumes.
  if (process.state != 'T') {
    auto socket = detail::connect_to(address.to_text(), {});
    if (socket.is_ok()) {
      call.socket = *std::move(socket);
      if (const auto pid = pid_behind(call.socket); pid != process.pid)
        process = Process::read(pid);
    } else if (socket.error().kind() == ErrorKind::exhausted) {
      throw std::move(socket).error();
    } else if (socket.error().kind() != ErrorKind::full) {
      return std::nullopt;
    }
  }
  if (!scope.has(process)) return std::nullopt;
  if (process.state == 'T') call.socket = {};
  call.status.command = process.command();
  return call;
}

/// False for a node that has ended meanwhile.
bool await_outcome(Call& call, detail::Deadline deadline) {
  if (!call.socket.fd()) {
    note_silence(call.status);
    return true;
  }
  auto answer = detail::InspectServer::await_answer(call.socket, deadline);
  if (answer.is_ok()) {
    call.status.snapshot = *std::move(answer);
  } else if (answer.error().kind() == ErrorKind::closed) {
    return false;
  } else if (answer.error().kind() == ErrorKind::timed_out) {
    note_silence(call.status);
  } else {
    call.status.state = NodeStatus::State::unreadable;
    call.status.fault = answer.error().message();
  }
  return true;
}

}  // namespace

pid_t pid_behind(const Socket& socket) {
  ucred credentials{};
  socklen_t size = sizeof(credentials);
  ::getsockopt(socket.fd().get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials.pid;
}

std::string_view to_string(NodeStatus::State state) {
  constexpr std::array kNames{"running", "stopped", "silent", "unreadable"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::vector<NodeStatus> survey(const Scope& scope) {
  const auto addresses = InspectAddress::list().unwrap();
  std::vector<NodeStatus> statuses;
  for (auto next = addresses.begin(); next != addresses.end();) {
    std::vector<Call> calls;
    for (; next != addresses.end() && calls.size() < kCallsAtOnce; ++next) {
      if (auto call = place_call(*next, scope)) calls.push_back(*std::move(call));
    }
    const auto deadline = detail::Clock::now() + Timeout(Seconds(scope.timeout_seconds)).length();
    for (Call& call : calls) {
      if (await_outcome(call, deadline)) statuses.push_back(std::move(call.status));
    }
  }
  std::ranges::sort(statuses, {},
                    [](const NodeStatus& one) { return std::pair(one.process.pid, one.node); });
  return statuses;
}

}  // namespace baton::cli
