#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "actors/src/runtime/unread_failures.hpp"
#include "actors/src/mailbox/lost_senders.hpp"
#include "actors/src/runtime/dedicated_threads.hpp"
#include "actors/src/gpu/gpus.hpp"
#include "actors/src/hangs/hangs.hpp"
#include "actors/src/hosts/other_hosts.hpp"
#include "actors/src/inspection/inspect_server.hpp"
#include "actors/src/mailbox/waits.hpp"
#include "actors/src/remote/peer_monitor.hpp"
#include "actors/src/runtime/lost_messages.hpp"
#include "actors/src/runtime/poller.hpp"
#include "actors/src/runtime/caf_actor.hpp"
#include "actors/src/mailbox/registry.hpp"
#include "actors/src/remote/remotes.hpp"
#include "actors/src/runtime/scheduler.hpp"
#include "actors/src/runtime/service_thread.hpp"
#include "actors/src/runtime/timers.hpp"
#include "baton/node.hpp"
#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

/// The parts of one node, put together. Refs and futures share it, so it outlives `shutdown`, which
/// ends its threads and links and breaks every cycle through it.
class Core final : public Pool, public std::enable_shared_from_this<Core> {
 public:
  /// A `manual` node has no threads, and a clock that stands still. Each wait on it runs whatever
  /// can run, and when nothing can, moves the clock to the next timer or the wait's deadline.
  enum class Mode : std::uint8_t { threaded, manual };

  static Result<std::shared_ptr<Core>> start(NodeOptions options, Mode mode = Mode::threaded);

  Core(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode);

  /// As `Node::shutdown`. `on_survey` is called again and again while its actors wind down.
  void shutdown(UniqueFunction<void()> on_survey = nullptr);
  /// Has a shutdown, present or future, give up the work that is left. Children that have not gone
  /// after `grace` are killed. Any thread may call it.
  void hurry(std::chrono::nanoseconds grace);
  /// Has a hurried shutdown wait for each `on_stop` that has begun, as `await_stop_hooks` says.
  void spare_stop_hooks(bool spares = true) noexcept { spares_stop_hooks_ = spares; }
  /// False again once it has waited.
  [[nodiscard]] bool spares_stop_hooks() const noexcept { return spares_stop_hooks_; }
  [[nodiscard]] Deadline kill_at() const noexcept { return kill_at_; }
  [[nodiscard]] bool is_hurried() const noexcept { return kill_at_.load() != kNever; }
  /// Whether a shutdown is past its wind-down, and is ending all actors at once.
  [[nodiscard]] bool is_closing() const noexcept { return is_closing_; }
  /// Whether a shutdown has done all but wait for handlers that do not return.
  [[nodiscard]] bool is_stuck() const noexcept { return is_stuck_; }
  [[nodiscard]] bool inherited() const noexcept { return transport_->inherited(); }

  [[nodiscard]] const NodeOptions& options() const noexcept { return options_; }
  [[nodiscard]] Transport& transport() const noexcept { return *transport_; }
  [[nodiscard]] NodeFutex& futex() const noexcept { return futex_; }
  [[nodiscard]] Timers& timers() noexcept { return timers_; }
  [[nodiscard]] Poller& poller() noexcept { return poller_; }
  [[nodiscard]] Scheduler& scheduler() noexcept { return scheduler_; }
  [[nodiscard]] const ActorSystem& system() const noexcept { return system_; }
  [[nodiscard]] ServiceThread& service() noexcept { return service_; }
  [[nodiscard]] DedicatedThreads& threads() noexcept { return threads_; }
  [[nodiscard]] Registry& registry() noexcept { return registry_; }
  [[nodiscard]] Remotes& remotes() noexcept { return remotes_; }
  [[nodiscard]] PeerMonitor& peer_monitor() noexcept { return peer_monitor_; }
  [[nodiscard]] Gpus& gpus() noexcept { return gpus_; }
  [[nodiscard]] UnreadFailures& unread_failures() noexcept { return unread_failures_; }
  [[nodiscard]] LostMessages& losses() noexcept { return losses_; }
  [[nodiscard]] LostSenders& lost_senders() noexcept { return lost_senders_; }
  [[nodiscard]] Waits& waits() noexcept { return waits_; }
  [[nodiscard]] Hangs& hangs() noexcept { return hangs_; }
  [[nodiscard]] hosts::OtherHosts& other_hosts() noexcept { return other_hosts_; }
  /// Monitors on behalf of threads.
  [[nodiscard]] CafActor& caf_actor() noexcept { return caf_actor_; }
  /// A handle that does not shut the node down.
  [[nodiscard]] Node& node() noexcept { return node_; }

  /// The mailbox that answers lookups, which the first call has `create` make.
  Result<std::shared_ptr<Target>> directory(FunctionRef<Result<StrongRefPtr>()> create);

  /// A block of the pool, as `Node::tensor` describes.
  Result<StorageRef> allocate(std::uint64_t bytes, Device device, Timeout timeout);
  Result<StorageRef> allocate(std::uint64_t bytes, Device device) override {
    return allocate(bytes, device, Timeout::never());
  }
  /// The same on a GPU, or for `cpu()` in pinned memory.
  Result<StorageRef> allocate_in_slab(std::uint64_t bytes, Device device, Timeout timeout);
  void count_copy(std::uint64_t bytes) noexcept override {
    transport_->count_copy(bytes, CopyReason::requested);
  }

  /// Any thread may call it, and so may whatever `on_log` calls or destroys.
  void log(LogLevel level, std::string_view text) noexcept;
  /// Logs and counts tells or items that the actor or channel `name` accepted and will never
  /// handle. Does nothing for none. It calls `on_log`, so hold no lock.
  void report_lost(std::string_view name, std::uint64_t count, std::string_view why) noexcept;
  void count_dropped() noexcept { ++dropped_; }
  void count_expired() noexcept { ++expired_; }
  void count_restart() noexcept { ++restarts_; }
  void count_blocked(int change) noexcept { blocked_ += change; }
  [[nodiscard]] Stats stats();

  /// For a manual node: runs until nothing can, without moving the clock. True if anything ran.
  bool run_until_idle();
  /// For its wind-down: does the service thread's work, having waited for peers up to `patience`.
  void serve_manually(std::chrono::nanoseconds patience);
  /// The same, having run a few jobs. If there were none, or they go on, `length` then passes.
  void pass_manually(std::chrono::nanoseconds length);

 private:
  Result<StorageRef> await_room(const Allocation& allocation, Timeout timeout,
                                FunctionRef<Result<StorageRef>()> attempt);
  Scheduler::Woke step_manually(Deadline deadline);
  void wind_down(const UniqueFunction<void()>& on_survey);
  void end_actors(const UniqueFunction<void()>& on_survey);
  [[nodiscard]] bool await_end_of_actors(Deadline deadline);

  NodeOptions options_;
  std::shared_ptr<Transport> transport_;
  NodeFutex& futex_;
  Timers timers_;
  Poller poller_;
  Scheduler scheduler_;
  ActorSystem system_;
  ServiceThread service_{*this};
  DedicatedThreads threads_{timers_};
  Registry registry_{futex_};
  Remotes remotes_{*this};
  PeerMonitor peer_monitor_{*this};
  Gpus gpus_{transport_, options_.gpu};
  hosts::OtherHosts other_hosts_{*this};
  CafActor caf_actor_{system_, CafActor::Kind::local};
  LostMessages losses_{*this};
  Hangs hangs_{*this};
  Waits waits_{*this};
  LostSenders lost_senders_{*this};
  UnreadFailures unread_failures_{*this};
  InspectServer inspect_server_{*this};
  Node node_;

  std::mutex directory_mutex_;
  std::weak_ptr<Target> directory_;
  std::recursive_mutex log_mutex_;
  bool is_logging_ = false;
  std::deque<std::pair<LogLevel, std::string>> nested_lines_;  // Logged from inside `on_log`.
  std::once_flag shutdown_;
  std::atomic<Deadline> kill_at_{kNever};  // Set by `hurry`.
  std::atomic<bool> spares_stop_hooks_{false};
  std::atomic<bool> is_closing_{false};
  std::atomic<bool> is_stuck_{false};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> lost_{0};
  std::atomic<std::uint64_t> expired_{0};
  std::atomic<std::uint64_t> restarts_{0};
  std::atomic<std::int64_t> blocked_{0};
};

/// The line that stands for lines of the log which there was no room to keep.
std::string describe_dropped_lines(std::uint64_t count);

}  // namespace baton::detail
