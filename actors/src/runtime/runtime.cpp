#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

Runtime::Runtime(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode,
                 ServiceThread::Handler& handler)
    : options_(std::move(options)),
      transport_(std::move(transport)),
      timers_(transport_->epoll(), mode == Mode::manual),
      service_(*transport_, timers_, scheduler_, handler) {}

void Runtime::hurry(std::chrono::nanoseconds grace) {
  if (inherited()) return;
  const auto time = timers_.deadline_after(grace);
  for (auto set = kill_at_.load(); time < set && !kill_at_.compare_exchange_weak(set, time);) {
  }
}

}  // namespace baton::detail
