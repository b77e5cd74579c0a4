#include "actors/src/hosts/network_thread.hpp"

#include <pthread.h>

#include <csignal>

#include "baton/detail/thread.hpp"

namespace baton::detail::hosts {
namespace {

/// OpenSSL writes with `write`. The signal that this raises is for the calling thread alone, so it
/// stays pending there, and the process's handling of it is left as it is.
void block_sigpipe() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

Result<std::shared_ptr<NetworkThread>> NetworkThread::create() {
  return std::make_shared<NetworkThread>(BATON_TRY(Epoll::create()));
}

Result<void> NetworkThread::start() {
  thread_ = BATON_TRY(start_thread("baton-network", [this] {
    block_sigpipe();
    while (!has_quit_) step(timers_.next());
  }));
  return {};
}

void NetworkThread::join() {
  if (thread_.joinable()) thread_.join();
  timers_.close();
}

Result<void> NetworkThread::watch(const Fd& socket, UniqueFunction<void()> on_event) {
  const auto id = static_cast<std::uint64_t>(socket.get());
  BATON_TRY(epoll_.add(socket, Epoll::Interest::input_and_output,
                       {.source = Event::Source::other, .id = id}));
  callbacks_[id] = std::make_shared<UniqueFunction<void()>>(std::move(on_event));
  return {};
}

void NetworkThread::unwatch(const Fd& socket) {
  if (callbacks_.erase(socket.get()) != 0) epoll_.remove(socket.get());
}

void NetworkThread::step(Deadline deadline) {
  epoll_.wait(deadline, events_);
  for (const Event& event : events_) {
    // A descriptor that has been reused meanwhile gets one needless call.
    const auto found = callbacks_.find(event.id);
    if (event.source != Event::Source::other || found == callbacks_.end()) continue;
    const Callback callback = found->second;
    (*callback)();
  }
  timers_.fire();
}

}  // namespace baton::detail::hosts
