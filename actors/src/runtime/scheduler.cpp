#include "actors/src/runtime/scheduler.hpp"

#include <fmt/core.h>

#include <caf/execution_unit.hpp>
#include <caf/resumable.hpp>
#include <optional>

#include "actors/src/runtime/caf_actor.hpp"
#include "actors/src/runtime/ready_fd.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "baton/detail/thread.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {
namespace {

/// How many messages an actor handles before others get a turn.
constexpr std::size_t kThroughput = 64;

/// While it exists, what wakes the calling thread's actor also calls `wake`.
class SleepElsewhere final : public Waker {
 public:
  explicit SleepElsewhere(UniqueFunction<void()> wake) : wake_(std::move(wake)) {}
  SleepElsewhere(const SleepElsewhere&) = delete;
  SleepElsewhere& operator=(const SleepElsewhere&) = delete;
  ~SleepElsewhere() override { state_.exchange_waker(outer_); }

  void wake() override { wake_(); }

 private:
  UniqueFunction<void()> wake_;
  WaitState& state_ = *this_thread.wait_state;
  Waker* outer_ = state_.exchange_waker(this);
};

/// For a thread that is to sleep on `futex`. Empty unless it runs an actor of another node.
std::optional<SleepElsewhere> register_if_foreign(const Scheduler& scheduler, NodeFutex& futex) {
  const RunningActor* actor = this_thread.actor;
  if (actor == nullptr || &actor->scheduler() == &scheduler) return std::nullopt;
  return std::make_optional<SleepElsewhere>([&futex] { futex.wake_all(~NodeFutex::kWorkers); });
}

constexpr std::string_view kWhyCut = "this actor is ending, and nothing is left to end the wait";

class ExecutionUnit final : public caf::execution_unit {
 public:
  ExecutionUnit(caf::actor_system& system, Scheduler& scheduler)
      : execution_unit(&system), scheduler_(scheduler) {}

  void exec_later(caf::resumable* job) override { scheduler_.enqueue(job); }

 private:
  Scheduler& scheduler_;
};

}  // namespace

Scheduler::Scheduler(NodeFutex& futex, const Epoll& epoll, Poller& poller, std::uint64_t node)
    : futex_(futex), epoll_(epoll), poller_(poller), user_threads_(node) {}

Scheduler::~Scheduler() = default;

void Scheduler::attach(caf::actor_system& system) {
  unit_ = std::make_unique<ExecutionUnit>(system, *this);
}

Result<void> Scheduler::start(std::uint32_t workers) {
  while (workers_.size() < workers) {
    workers_.push_back(BATON_TRY(start_thread("baton-worker", [this] { work(); })));
  }
  return {};
}

void Scheduler::stop() {
  stopped_ = true;
  futex_.wake_all(~NodeFutex::Mask{0});
  for (auto& worker : std::exchange(workers_, {})) worker.join();
}

[[gnu::noinline]] void Scheduler::enqueue(caf::resumable* job) {
  std::unique_lock lock(mutex_);
  queue_.push_back(job);
  const bool alone = ++queued_ == 1;
  lock.unlock();
  // A lone job is best run where its message is in cache. If this worker's handler turns out to be
  // slow, the next tick hands the job to another.
  const bool mine = this_thread.worker_of == this && (this_thread.between_jobs || watched_);
  if (!alone || !(mine || worker_spinning_)) share_work();
}

void Scheduler::share_work() {
  if (queued_ != 0 && workers_asleep_ != 0 && !worker_waking_.exchange(true)) {
    futex_.wake_one(NodeFutex::kWorkers);
  }
}

caf::resumable* Scheduler::take() {
  if (queued_ == 0) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return nullptr;
  caf::resumable* job = queue_.front();
  queue_.pop_front();
  // Relaxed: both change only under the lock, and nobody is left asleep by missing a job less.
  queued_.store(queue_.size(), std::memory_order_relaxed);
  taken_.store(taken_ + 1, std::memory_order_relaxed);
  return job;
}

[[gnu::noinline]] void Scheduler::run(caf::resumable* job) {
  this_thread.between_jobs = false;
  const auto result = job->resume(unit_.get(), kThroughput);
  if (result != caf::resumable::resume_later) intrusive_ptr_release(job);
  this_thread.between_jobs = true;
  if (result == caf::resumable::resume_later) enqueue(job);
}

std::size_t Scheduler::run_remaining(std::size_t most) {
  const auto outer = std::exchange(this_thread, {.worker_of = this});
  std::size_t count = 0;
  for (caf::resumable* job = nullptr; count < most && (job = take()) != nullptr; ++count) run(job);
  this_thread = outer;
  return count;
}

[[gnu::flatten]] void Scheduler::work() {
  this_thread = {.worker_of = this, .between_jobs = true};
  ++awake_;
  while (!stopped_) {
    if (queued_ == 0) {
      await_job();
    } else {
      watch();
      poller_.try_poll();
    }
    if (CafActor* const kept = std::exchange(this_thread.kept_job, nullptr)) {
      share_work();
      this_thread.between_jobs = false;
      const bool has_more = kept->run_job(kThroughput);
      this_thread.between_jobs = true;
      if (has_more) kept->schedule();
    } else if (caf::resumable* job = take()) {
      share_work();
      run(job);
    }
  }
}

void Scheduler::await_job() {
  if (!worker_spinning_.exchange(true)) {
    const auto find_job = [&] {
      poller_.try_poll();
      return has_job();
    };
    const bool found = spin_until(find_job, cpu_limits_);
    worker_spinning_ = false;
    if (found) return watch_if_busy();
  }
  sleep_until(NodeFutex::kWorkers, nullptr, kNever, [&](bool /*last*/) { return has_job(); });
}

Scheduler::Woke Scheduler::wait(Notifier& notifier, Deadline deadline, Check check, Haste haste) {
  if (check(false)) return Woke::ready;
  if (this_thread.worker_of != nullptr) return Woke::would_block;
  if (manual_step_) return wait_manually(deadline, check);
  ++awake_;
  bool ready = false;
  const auto is_over = [&] {
    poller_.try_poll();
    ready = check(false);
    return ready || (deadline != kNever && Clock::now() >= deadline);
  };
  spin_until(is_over, cpu_limits_, haste);
  if (ready) watch_if_busy();
  const auto woke =
      ready ? Woke::ready : sleep_until(NodeFutex::caller_bit(), &notifier, deadline, check);
  --awake_;
  return woke;
}

[[gnu::noinline]] Scheduler::Woke Scheduler::sleep_until(NodeFutex::Mask bit, Notifier* notifier,
                                                         Deadline deadline, Check check) {
  const bool is_worker = bit == NodeFutex::kWorkers;
  const auto elsewhere = register_if_foreign(*this, futex_);
  SleepRecord sleep(is_worker ? nullptr : wait_state());
  while (true) {
    bool ready = false;
    {
      const NodeFutex::Sleeper sleeper(futex_, bit);
      if (is_worker) {
        ++workers_asleep_;
        worker_waking_ = false;
      } else {
        notifier->subscribe(bit);
      }
      // Arming while another thread is busy polling would have each frame wake this one for
      // nothing.
      const bool others_poll = --awake_ != 0 && watched_;
      if (!others_poll) poller_.drain(true);
      if (this_thread.actor != nullptr) this_thread.actor->keep_sending();
      ready = sleep.check(check);
      if (!ready && !is_interrupted() && !sleep.is_cut()) sleeper.sleep(deadline);
      ++awake_;
      if (is_worker) {
        --workers_asleep_;
        worker_waking_ = false;
      }
    }
    // The sender that woke this thread disarmed its ring, and this thread may be gone for long.
    poller_.drain(!watched_);
    if (ready || check(false)) return sleep.end(Woke::ready);
    if (is_interrupted()) return sleep.end(Woke::interrupted);
    if (sleep.is_cut()) return sleep.end(Woke::cut);
    if (deadline != kNever && Clock::now() >= deadline) return sleep.end(Woke::timed_out);
  }
}

[[gnu::noinline]] Scheduler::Woke Scheduler::stand_by(Notifier& notifier, Deadline deadline,
                                                      Check check) {
  if (check(false)) return Woke::ready;
  if (this_thread.worker_of != nullptr) return Woke::would_block;
  if (manual_step_) return wait_manually(deadline, check);
  const auto elsewhere = register_if_foreign(*this, futex_);
  SleepRecord sleep(wait_state());
  while (true) {
    const NodeFutex::Sleeper sleeper(futex_, NodeFutex::kBystanders);
    notifier.subscribe(NodeFutex::kBystanders);
    if (this_thread.actor != nullptr) this_thread.actor->keep_sending();
    if (sleep.check(check)) return sleep.end(Woke::ready);
    if (is_interrupted()) return sleep.end(Woke::interrupted);
    if (sleep.is_cut()) return sleep.end(Woke::cut);
    if (Clock::now() >= deadline) return sleep.end(Woke::timed_out);
    sleeper.sleep(deadline);
  }
}

Scheduler::Woke Scheduler::await_readable(int fd, Deadline deadline) {
  constexpr std::chrono::milliseconds kRetryOpening{20};  // No event announces a free descriptor.
  thread_local ReadyFd alert;
  const SleepElsewhere elsewhere([to = &alert] { to->wake(); });
  SleepRecord sleep(wait_state());
  while (true) {
    const int alert_fd = alert.open().unwrap_or(-1);
    alert.take();
    this_thread.actor->keep_sending();
    if (sleep.check([&](bool /*last*/) { return poll_readable(fd, Deadline()); })) break;
    if (is_interrupted()) return sleep.end(Woke::interrupted);
    if (sleep.is_cut()) return sleep.end(Woke::cut);
    const auto now = Clock::now();
    if (now >= deadline) return sleep.end(Woke::timed_out);
    poll_readable(fd, alert_fd < 0 ? std::min(deadline, now + kRetryOpening) : deadline, alert_fd);
  }
  return sleep.end(Woke::ready);
}

[[gnu::noinline]] Scheduler::Woke Scheduler::wait_manually(Deadline deadline, Check check) {
  while (!check(true)) {
    if (is_interrupted()) return Woke::interrupted;
    const auto woke = manual_step_(deadline);
    if (woke != Woke::ready) return check(false) ? Woke::ready : woke;
  }
  return Woke::ready;
}

WaitState* Scheduler::wait_state() const noexcept {
  return this_thread.actor != nullptr ? this_thread.wait_state : user_threads_.wait_state();
}

bool Scheduler::is_interrupted() const noexcept {
  return stopped_ || (this_thread.interrupted != nullptr && *this_thread.interrupted);
}

void Scheduler::watch() {
  if (!watched_ && !watched_.exchange(true)) epoll_.wake();
}

/// Watching wakes the service thread, which one message to a node at rest is not worth. Until then
/// the rings stay armed.
void Scheduler::watch_if_busy() {
  if (watched_) return;
  const auto now = Clock::now();
  if (now - last_found_.exchange(now) < kTick) watch();
}

void Scheduler::on_wake_packet() {
  watched_ = true;
  poller_.drain(false);
}

void Scheduler::tick() {
  const auto changed = [](std::uint64_t& seen, std::uint64_t count) {
    return std::exchange(seen, count) != count;
  };
  const bool polled = changed(polls_at_tick_, poller_.polls());
  const bool ran = changed(taken_at_tick_, taken_);
  if (!ran) share_work();
  if (polled || poller_.drain(false) || ran) return;
  watched_ = false;
  poller_.drain(true);
  share_work();
}

Error cut_error(std::string_view what) {
  return {ErrorKind::closed, fmt::format("stopped waiting for {}: {}", what, kWhyCut)};
}

bool is_cut_error(const Error& error) { return error.message().find(kWhyCut) != std::string::npos; }

[[gnu::noinline]] Error wait_error(Scheduler::Woke woke, std::string_view what,
                                   std::string_view instead) {
  if (woke == Scheduler::Woke::cut) return cut_error(what);
  if (woke == Scheduler::Woke::timed_out) {
    return {ErrorKind::timed_out, fmt::format("timed out waiting for {}", what)};
  }
  if (woke == Scheduler::Woke::interrupted) {
    return {ErrorKind::closed, fmt::format("stopped waiting for {}: the node has shut down, or "
                                           "this actor has been killed",
                                           what)};
  }
  if (this_thread.worker_of == nullptr) {
    return {ErrorKind::would_block,
            fmt::format("waiting for {} would never end: nothing is left to run", what)};
  }
  return {ErrorKind::would_block,
          fmt::format("waiting for {} would block a shared worker: {}, or spawn the actor with "
                      "dedicated_thread",
                      what, instead)};
}

}  // namespace baton::detail
