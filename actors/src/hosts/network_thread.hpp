#pragma once

#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "actors/src/runtime/timers.hpp"

namespace baton::detail::hosts {

/// The thread that does all of a node's dealings with other hosts, and waits for none of them. The
/// service thread could not: encrypting takes time, and would delay the news of a death.
///
/// Other threads reach it through `timers()`. All else in this folder belongs to it, unless a
/// comment says otherwise.
class NetworkThread {
 public:
  static Result<std::shared_ptr<NetworkThread>> create();
  explicit NetworkThread(Epoll epoll) : epoll_(std::move(epoll)) {}

  Result<void> start();

  /// Has the thread end after what it is doing now.
  void quit() noexcept { has_quit_ = true; }
  /// For the thread that started it: waits for that, and drops the calls that are left.
  void join();

  [[nodiscard]] Timers& timers() noexcept { return timers_; }

  /// As `Timers::soon`, but after the sockets have had a turn.
  void yield_to(UniqueFunction<void()> call) { timers_.at(Clock::now(), std::move(call)); }

  /// Calls `on_event` whenever `socket` gets more to read or room to write, until `unwatch`, which
  /// must come before it is closed.
  Result<void> watch(const Fd& socket, UniqueFunction<void()> on_event);
  void unwatch(const Fd& socket);

  /// Does what there is to do, having waited up to `deadline` for something.
  void step(Deadline deadline);

 private:
  using Callback = std::shared_ptr<UniqueFunction<void()>>;

  Epoll epoll_;
  Timers timers_{epoll_, false};
  std::unordered_map<std::uint64_t, Callback> callbacks_;  // By descriptor.
  std::vector<Event> events_;
  bool has_quit_ = false;
  std::thread thread_;
};

}  // namespace baton::detail::hosts
