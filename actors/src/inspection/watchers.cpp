#include "actors/src/inspection/watchers.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "actors/src/mailbox/trace_events.hpp"
#include "transport/src/peer/address.hpp"

namespace baton::detail {
namespace {

/// Each takes one of the program's descriptors.
constexpr std::size_t kMostWatchers = 16;

/// A recorder that takes longer may be stopped. If it answers later, it records from then on.
constexpr std::chrono::milliseconds kRecorderPatience{500};

}  // namespace

std::string Watchers::recorder_address(int index) {
  return fmt::format("recorder-{}.trace", index);
}

Result<Socket> Watchers::connect(const InspectAddress& address) {
  return connect_to(address.to_text(), {}, CallerName::any);
}

bool Watchers::is_watcher(const Socket& caller) noexcept {
  sockaddr_un name{};
  socklen_t size = sizeof(name);
  return ::getpeername(caller.fd().get(), reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
         size > sizeof(name.sun_family);
}

void Watchers::call_recorders() {
  const auto deadline = Clock::now() + kRecorderPatience;
  for (int index = 0; index < kRecorders; ++index) {
    auto socket = connect_to(recorder_address(index), {});
    if (socket.is_err()) continue;
    static_cast<void>(socket->wait_readable(deadline));
    add(*std::move(socket));
  }
}

void Watchers::add(Socket socket) {
  if (watchers_.size() == kMostWatchers) return;
  const auto watcher = watchers_.emplace(watchers_.end());
  watcher->socket = std::move(socket);
  auto watch = runtime_.service().watch(watcher->socket.fd(), [this, watcher] { serve(watcher); });
  if (watch.is_err()) return watchers_.pop_back();
  watcher->watch = *std::move(watch);
  serve(watcher);
}

void Watchers::serve(std::list<Watcher>::iterator watcher) {
  const Socket& socket = watcher->socket;
  Request request;
  const auto datagram = socket.peek(std::as_writable_bytes(std::span(&request, 1)));
  if (datagram.is_ok() && !*datagram) return;
  const auto recorded = [&]() -> Result<void> {
    if (datagram.is_err()) return datagram.error();
    socket.pop();
    const auto& descriptors = (*datagram)->descriptors;
    if (descriptors.size() != 1) return Error(ErrorKind::malformed, "the request has no memory");
    tracing::copy_hook = tracing::record_copy;
    return watcher->subscription.record_into(descriptors.front(), request.process);
  }();
  Answer answer{.node = runtime_.id()};
  if (recorded.is_err()) {
    std::string_view(recorded.error().message())
        .copy(answer.refusal.data(), answer.refusal.size() - 1);
  }
  const auto sent = socket.send(std::as_bytes(std::span(&answer, 1)), {});
  if (recorded.is_err() || sent.is_err()) watchers_.erase(watcher);
}

}  // namespace baton::detail
