#pragma once

#include "actors/src/runtime/caf_actor.hpp"
#include "actors/src/runtime/callback_thread.hpp"
#include "actors/src/runtime/dedicated_threads.hpp"
#include "actors/src/runtime/lost_messages.hpp"
#include "actors/src/runtime/scheduler.hpp"
#include "actors/src/runtime/service_thread.hpp"
#include "actors/src/runtime/unread_failures.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

/// A node's threads, clock and log, on top of its transport. It knows nothing of mailboxes.
///
/// To share it is to share the whole node, which refs and futures do: so it outlives the shutdown.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  /// A `manual` node has no threads, and a clock that stands still: see `ManualStepper`.
  enum class Mode : std::uint8_t { threaded, manual };

  [[nodiscard]] bool inherited() const noexcept { return transport_->inherited(); }
  [[nodiscard]] NodeId id() const noexcept { return transport_->self()->id(); }
  [[nodiscard]] const NodeOptions& options() const noexcept { return options_; }
  [[nodiscard]] Transport& transport() const noexcept { return *transport_; }
  [[nodiscard]] NodeFutex& futex() const noexcept { return futex_; }
  [[nodiscard]] Timers& timers() noexcept { return timers_; }
  [[nodiscard]] Poller& poller() noexcept { return poller_; }
  [[nodiscard]] Scheduler& scheduler() noexcept { return scheduler_; }
  [[nodiscard]] const ActorSystem& system() const noexcept { return system_; }
  [[nodiscard]] ServiceThread& service() noexcept { return service_; }
  [[nodiscard]] DedicatedThreads& threads() noexcept { return threads_; }
  [[nodiscard]] CallbackThread& callbacks() noexcept { return callbacks_; }
  /// Monitors on behalf of threads.
  [[nodiscard]] CafActor& monitors() noexcept { return monitors_; }

  void log(LogLevel level, std::string_view text) noexcept { log_.write(level, text); }
  [[nodiscard]] RefusalLog make_refusal_log() { return {log_, timers_}; }
  [[nodiscard]] LostMessages& losses() noexcept { return losses_; }
  [[nodiscard]] UnreadFailures& unread_failures() noexcept { return unread_failures_; }
  void count_dropped() noexcept { ++dropped_; }
  void count_expired() noexcept { ++expired_; }
  void count_restart() noexcept { ++restarts_; }
  void count_blocked(int change) noexcept { blocked_ += change; }

  /// Has a shutdown, present or future, give up the work that is left. Children that have not gone
  /// after `grace` are killed. Any thread may call it.
  void hurry(std::chrono::nanoseconds grace) {
    if (inherited()) return;
    const auto time = timers_.deadline_after(grace);
    for (auto set = kill_at_.load(); time < set && !kill_at_.compare_exchange_weak(set, time);) {
    }
  }

  /// Has a hurried shutdown wait for each `on_stop` that has begun, as `await_stop_hooks` says.
  void spare_stop_hooks(bool spares = true) noexcept { spares_stop_hooks_ = spares; }
  /// False again once it has waited.
  [[nodiscard]] bool spares_stop_hooks() const noexcept { return spares_stop_hooks_; }
  [[nodiscard]] Deadline kill_at() const noexcept { return kill_at_; }
  [[nodiscard]] bool is_hurried() const noexcept { return kill_at_.load() != kNever; }
  /// Whether a shutdown is past its wind-down, and is ending all actors at once.
  [[nodiscard]] bool is_closing() const noexcept { return is_closing_; }

 protected:
  Runtime(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode,
          ServiceThread::Handler& handler)
      : options_(std::move(options)),
        transport_(std::move(transport)),
        timers_(transport_->epoll(), mode == Mode::manual),
        service_(*transport_, timers_, scheduler_, handler) {}

  NodeOptions options_;
  std::shared_ptr<Transport> transport_;
  NodeFutex& futex_ = transport_->futex();
  Log log_{std::exchange(options_.on_log, nullptr)};
  Timers timers_;
  Poller poller_;
  Scheduler scheduler_{futex_, transport_->epoll(), poller_, id()};
  ActorSystem system_{scheduler_};
  ServiceThread service_;
  DedicatedThreads threads_{timers_};
  CallbackThread callbacks_{*this};
  CafActor monitors_{system_, CafActor::Kind::local};
  LostMessages losses_{log_, timers_};
  UnreadFailures unread_failures_{log_};

  std::atomic<Deadline> kill_at_{kNever};  // Set by `hurry`.
  std::atomic<bool> spares_stop_hooks_{false};
  std::atomic<bool> is_closing_{false};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> expired_{0};
  std::atomic<std::uint64_t> restarts_{0};
  std::atomic<std::int64_t> blocked_{0};
};

}  // namespace baton::detail
