#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "actors/src/runtime/poller.hpp"
#include "actors/src/runtime/spin.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "actors/src/runtime/user_threads.hpp"
#include "baton/detail/unique_function.hpp"
#include "baton/result.hpp"
#include "transport/src/os/epoll.hpp"

// NOLINTBEGIN(readability-identifier-naming)
namespace caf {
class actor_system;
class execution_unit;
class resumable;
}  // namespace caf
// NOLINTEND(readability-identifier-naming)

namespace baton::detail {

/// The workers behind CAF's coordinator, and the one way in which any thread waits. A thread with
/// nothing to do polls the rings, so a frame and its handler run on one thread.
///
/// No frame is ever left unnoticed, because one of these always holds:
/// - the rings are *armed*: a sender wakes a sleeper, or failing that the service thread;
/// - the node is *watched*: it is busy, senders make no system call, and the service thread ticks
///   to take over from threads that have stopped polling.
class Scheduler {
 public:
  static constexpr std::chrono::milliseconds kTick{1};

  enum class Woke : std::uint8_t { ready, timed_out, would_block, interrupted, cut };

  /// True when the wait is over. `last` is set just before sleeping: ask to be notified then.
  using Check = FunctionRef<bool(bool last)>;

  Scheduler(NodeFutex& futex, const Epoll& epoll, Poller& poller, std::uint64_t node);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  void attach(caf::actor_system& system);
  Result<void> start(std::uint32_t workers);
  /// Joins the workers, and interrupts every wait from now on.
  void stop();

  /// Takes over a reference to `job`.
  void enqueue(caf::resumable* job);
  /// Has the calling thread run `job` next, with no queue, if it is a worker that has found the job
  /// by polling and would pass no other. Otherwise false.
  bool keep(CafActor& job) noexcept {
    const bool is_free = this_thread.worker_of == this && this_thread.between_jobs &&
                         this_thread.kept_job == nullptr && queued_ == 0;
    if (is_free) this_thread.kept_job = &job;
    return is_free;
  }
  /// Runs queued jobs on the calling thread, as a worker would, and says how many.
  std::size_t run_remaining(std::size_t most = SIZE_MAX);

  /// Waits for `check`, which `notifier` announces, polling the rings meanwhile.
  Woke wait(Notifier& notifier, Deadline deadline, Check check, Haste haste = Haste::eager);
  /// The same without polling, for what is rare and may be long in coming.
  Woke stand_by(Notifier& notifier, Deadline deadline, Check check);
  /// The same for a descriptor. Only for a thread that is running one of this node's actors.
  Woke await_readable(int fd, Deadline deadline);

  /// For a node without threads: each wait calls `step` with its deadline until it is over, or
  /// until `step` says how it ends because nothing more can happen.
  void set_manual(UniqueFunction<Woke(Deadline)> step) { manual_step_ = std::move(step); }
  [[nodiscard]] bool is_manual() const noexcept { return static_cast<bool>(manual_step_); }

  [[nodiscard]] UserThreads& user_threads() noexcept { return user_threads_; }
  /// That of the calling thread's actor, or of the thread itself. Null if it has neither.
  [[nodiscard]] WaitState* wait_state() const noexcept;

  // For the service thread.
  [[nodiscard]] bool is_watched() const noexcept { return watched_; }
  void on_wake_packet();
  void tick();

  /// Wakes a worker if jobs are queued, for a job that will not return soon.
  void share_work();
  /// Has the service thread tick until the node is at rest, when it arms the rings.
  void watch();

 private:
  void work();
  caf::resumable* take();
  void run(caf::resumable* job);
  [[nodiscard]] bool has_job() const noexcept {
    return this_thread.kept_job != nullptr || queued_ != 0;
  }
  void await_job();
  Woke sleep_until(NodeFutex::Mask bit, Notifier* notifier, Deadline deadline, Check check);
  [[nodiscard]] bool is_interrupted() const noexcept;
  Woke wait_manually(Deadline deadline, Check check);
  void watch_if_busy();

  NodeFutex& futex_;
  const Epoll& epoll_;
  Poller& poller_;
  CpuLimits cpu_limits_;
  UserThreads user_threads_;
  std::unique_ptr<caf::execution_unit> unit_;
  std::vector<std::thread> workers_;
  UniqueFunction<Woke(Deadline)> manual_step_;

  LightMutex mutex_;
  std::deque<caf::resumable*> queue_;
  std::atomic<std::size_t> queued_{0};
  std::atomic<std::uint64_t> taken_{0};

  std::atomic<bool> worker_spinning_{false};
  std::atomic<bool> worker_waking_{false};
  std::atomic<int> workers_asleep_{0};
  std::atomic<int> awake_{0};  // Workers, and callers inside `wait`.
  std::atomic<bool> watched_{false};
  std::atomic<Deadline> last_found_{Deadline()};  // By spinning, while not watched.
  std::atomic<bool> stopped_{false};

  std::uint64_t polls_at_tick_ = 0;
  std::uint64_t taken_at_tick_ = 0;
};

/// Shows a wind-down that the calling thread sleeps, from its first failed check until this ends.
class SleepRecord {
 public:
  explicit SleepRecord(WaitState* state) noexcept : state_(state) {}

  bool check(Scheduler::Check is_over) {
    if (state_ == nullptr) return is_over(true);
    const auto rechecks = state_->rechecks();
    if (is_over(true)) return true;
    state_->fall_asleep(rechecks);
    return false;
  }
  [[nodiscard]] bool is_cut() const noexcept { return state_ != nullptr && state_->is_cut(); }

  Scheduler::Woke end(Scheduler::Woke woke) noexcept {
    if (state_ != nullptr) state_->wake(woke == Scheduler::Woke::timed_out);
    return woke;
  }

 private:
  WaitState* state_;
};

/// The error for a wait for `what` that ended any other way than `ready`. `instead` says what to
/// use in a handler.
Error wait_error(Scheduler::Woke woke, std::string_view what, std::string_view instead);

/// The one for `cut`, and whether `error` is that, or quotes it.
Error cut_error(std::string_view what);
bool is_cut_error(const Error& error);

}  // namespace baton::detail
