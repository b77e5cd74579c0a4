#include "actors/src/node/core.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "actors/src/memory/pools.hpp"
#include "actors/src/hosts/greeting.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "actors/src/wind_down/stop_hooks.hpp"
#include "actors/src/wind_down/wind_down.hpp"
#include "gpu/src/gpu_storage.hpp"

namespace baton::detail {
namespace {

using Woke = Scheduler::Woke;

constexpr std::uint32_t kMostDefaultThreads = 16;

/// How long a node that is shutting down waits for a slow peer to take its last replies.
constexpr std::chrono::seconds kLastFlush{1};
/// The same while one of them awaits the GPU.
constexpr std::chrono::seconds kLastGpuWork{30};

/// How long a manual node with links waits for its peers before it moves its clock on.
constexpr std::chrono::seconds kManualPatience{5};

std::uint32_t default_threads() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof(cores), &cores) != 0) return kMostDefaultThreads;
  return std::clamp<std::uint32_t>(CPU_COUNT(&cores), 1, kMostDefaultThreads);
}

}  // namespace

Result<std::shared_ptr<Core>> Core::start(NodeOptions options, Mode mode) {
  if (options.threads > NodeOptions::kMaxThreads) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a node has at most {} threads, not {}", NodeOptions::kMaxThreads,
                             options.threads));
  }
  if (options.stall_after.length() < Scheduler::kTick) {
    return Error(ErrorKind::invalid_argument, "stall_after must be a millisecond or more");
  }
  if (options.hosts.lost_after.length() < hosts::Greeting::kLeastLostAfter) {
    return Error(ErrorKind::invalid_argument, "lost_after must be 100 ms or more");
  }
  if (options.gpu.sharing > GpuSharing::staging) {
    return Error(ErrorKind::invalid_argument, "gpu.sharing must be best, classic or staging");
  }
  const auto threads = options.threads != 0 ? options.threads : default_threads();
  std::shared_ptr<Core> core;
  auto started = [&]() -> Result<void> {
    try {
      auto transport = BATON_TRY(Transport::create(options.pool_bytes));
      core = std::make_shared<Core>(std::move(options), transport, mode);
      transport->set_pool_for_copies(core);
      if (mode == Mode::manual) return {};
      core->inspect_server_.open();
      BATON_TRY(core->service_.start());
      return core->scheduler_.start(threads);
    } catch (const std::exception& exception) {
      return Error(ErrorKind::system, fmt::format("cannot start a node: {}", exception.what()));
    }
  }();
  if (started.is_ok()) return core;
  if (core) core->hurry({});
  if (core) core->shutdown();
  return std::move(started).error();
}

Core::Core(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode)
    : options_(std::move(options)),
      transport_(std::move(transport)),
      futex_(transport_->futex()),
      timers_(transport_->epoll(), mode == Mode::manual),
      scheduler_(futex_, transport_->epoll(), poller_, transport_->self()->id()),
      system_(scheduler_),
      node_(NodeAccess::make(std::shared_ptr<Core>(std::shared_ptr<Core>(), this), false)) {
  if (mode == Mode::manual) {
    scheduler_.set_manual([this](Deadline deadline) { return step_manually(deadline); });
  }
}

void Core::hurry(std::chrono::nanoseconds grace) {
  if (inherited()) return;
  const auto time = timers_.deadline_after(grace);
  for (auto set = kill_at_.load(); time < set && !kill_at_.compare_exchange_weak(set, time);) {
  }
}

void Core::shutdown(UniqueFunction<void()> on_survey) {
  const Actor* actor = this_thread.actor;
  if (inherited() || (actor != nullptr && &actor->core() == this)) return;
  std::call_once(shutdown_, [&] {
    // Another node's handler may own this one, and has to wait like anyone else.
    const auto outer = std::exchange(this_thread, {});
    scheduler_.user_threads().withdraw();
    wind_down(on_survey);
    end_actors(on_survey);
    // What fails from here on does so only because this node is leaving.
    remotes_.catch_up();
    unread_failures_.close();
    other_hosts_.close();
    losses_.close();
    const auto start = Clock::now();
    while (!remotes_.flush() &&
           Clock::now() - start < (remotes_.awaits_gpu() ? kLastGpuWork : kLastFlush)) {
      std::this_thread::sleep_for(Scheduler::kTick);
    }
    is_stuck_ = !registry_.is_empty();
    static_cast<void>(await_end_of_actors(kNever));
    scheduler_.stop();
    service_.stop();
    inspect_server_.close();
    threads_.join_all();

    remotes_.close();
    peer_monitor_.close();
    caf_actor_.end(true);
    registry_.clear();
    timers_.close();
    transport_->close();
    gpus_.close();
    this_thread = outer;
    const std::scoped_lock lock(log_mutex_);
    options_.on_log = nullptr;
  });
}

void Core::wind_down(const UniqueFunction<void()>& on_survey) {
  if (registry_.is_empty() && remotes_.has_no_children()) return;
  WindDown ending(*this, {.limit = options_.stop_timeout, .is_abandoned = [&] {
                            if (on_survey) on_survey();
                            return is_hurried();
                          }});
  ending.finish_work();
  ending.stop_in_waves();
}

void Core::end_actors(const UniqueFunction<void()>& on_survey) {
  const auto latest = timers_.deadline_after(ChildProcess::kGrace);
  is_closing_ = true;
  const auto surveyor = registry_.find(Mailbox::kSurveyor);
  for (const auto& mailbox : registry_.close()) {
    if (mailbox != surveyor) mailbox->abort({});
  }
  remotes_.dismiss_children();
  if (is_hurried()) await_stop_hooks(*this, on_survey);
  spares_stop_hooks_ = false;
  if (surveyor) surveyor->abort({});
  // In slices, because `hurry` may come meanwhile.
  constexpr std::chrono::milliseconds kSlice{20};
  while (!await_end_of_actors(timers_.deadline_after(kSlice))) {
    if (timers_.now() < std::min(latest, kill_at_.load())) continue;
    if (!remotes_.has_leaving_children()) break;
    if (on_survey) on_survey();
    // A spawned process that was sent away leaves it to its parent how long that may take.
    if (is_hurried() && !(spares_stop_hooks_ && losses_.parent())) break;
  }
  remotes_.kill_children();
  scheduler_.stand_by(remotes_.changed(), kNever,
                      [&](bool /*last*/) { return remotes_.has_no_children(); });
  if (await_end_of_actors(timers_.deadline_after(5 * kSlice))) return;
  for (const auto& mailbox : registry_.all()) {
    const auto status = mailbox->status(false);
    if (status.kind != MailboxStatus::Kind::actor || mailbox->has_ended()) continue;
    log(LogLevel::error,
        in_quotes(mailbox->profile().name) +
            " is stuck in a handler as its node shuts down: only an actor in a process of its own "
            "can be cut short");
  }
}

bool Core::await_end_of_actors(Deadline deadline) {
  const auto await = [&](Signal& signal, auto is_over) {
    return scheduler_.stand_by(signal, deadline, [&](bool /*last*/) { return is_over(); }) ==
           Woke::ready;
  };
  return await(remotes_.changed(), [&] { return remotes_.has_no_children(); }) &&
         await(registry_.emptied(), [&] { return registry_.is_empty(); });
}

Result<std::shared_ptr<Target>> Core::directory(FunctionRef<Result<StrongRefPtr>()> create) {
  if (inherited()) return Generation::error();
  const std::scoped_lock lock(directory_mutex_);
  if (auto existing = directory_.lock()) return existing;
  const auto created = BATON_TRY(create());
  directory_ = created->target();
  return created->target();
}

Result<StorageRef> Core::allocate(std::uint64_t bytes, Device device, Timeout timeout) {
  if (inherited()) return Generation::error();
  if (device != cpu()) return allocate_in_slab(bytes, device, timeout);
  Ledger& ledger = transport_->ledger();
  auto block = ledger.try_allocate(bytes);
  if (block.is_err() || *block) [[likely]] {
    return block;
  }
  return await_room({bytes}, timeout, [&] { return ledger.try_allocate(bytes); });
}

Result<StorageRef> Core::allocate_in_slab(std::uint64_t bytes, Device device, Timeout timeout) {
  const auto pool = BATON_TRY(gpus_.pool(device));
  if (bytes == 0) return make_vacancy(device, weak_from_this());
  auto block = pool->try_allocate(bytes);
  if (block.is_err() || *block) return block;
  return await_room({bytes, device, true}, timeout, [&] { return pool->try_allocate(bytes); });
}

Result<StorageRef> Core::await_room(const Allocation& allocation, Timeout timeout,
                                    FunctionRef<Result<StorageRef>()> attempt) {
  const auto remedy = [&] {
    return fmt::format("drop tensors or raise {}", pool_option(allocation));
  };
  if (timeout.length().count() == 0) {
    return Error(ErrorKind::exhausted, fmt::format("there is no room for {}: {}",
                                                   describe_shortage(*this, allocation), remedy()));
  }
  Ledger& ledger = transport_->ledger();
  Result<StorageRef> block = StorageRef();
  std::optional<Ledger::RoomWanted> wanted;
  Waiting waiting;
  const auto woke = scheduler_.wait(ledger.room(), timers_.deadline_after(timeout), [&](bool last) {
    if (last && !wanted) wanted.emplace(ledger);
    if (last) waiting.begin_for_memory(*this, allocation);
    block = attempt();
    return block.is_err() || *block;
  });
  if (woke == Woke::ready) return block;
  auto awaited = "room for " + describe_shortage(*this, allocation);
  if (woke == Woke::timed_out && LongWait::is_timeout_final()) {
    awaited += ": " + describe_holders(*this, allocation);
  }
  return wait_error(woke, awaited, remedy());
}

void Core::log(LogLevel level, std::string_view text) noexcept {
  const std::scoped_lock lock(log_mutex_);
  if (!options_.on_log) return;
  if (std::exchange(is_logging_, true)) {
    nested_lines_.emplace_back(level, text);
    return;
  }
  const auto pass_on = [&](LogLevel its_level, std::string_view line) {
    try {
      options_.on_log(its_level, line);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
    }
  };
  pass_on(level, text);
  for (; !nested_lines_.empty(); nested_lines_.pop_front()) {
    pass_on(nested_lines_.front().first, nested_lines_.front().second);
  }
  is_logging_ = false;
}

std::string describe_dropped_lines(std::uint64_t count) {
  return "the log could not keep up, and lines were dropped here: " + std::to_string(count);
}

void Core::report_lost(std::string_view name, std::uint64_t count, std::string_view why) noexcept {
  if (count == 0 || inherited()) return;
  lost_ += count;
  if (const auto parent = losses_.parent()) return parent->post_lost(name, count, why);
  log(LogLevel::warning,
      count == 1 ? fmt::format("1 message to \"{}\" was lost: {}", name, why)
                 : fmt::format("{} messages to \"{}\" were lost: {}", count, name, why));
}

Stats Core::stats() {
  if (inherited()) return {};
  const auto usage = transport_->ledger().usage();
  return {.live_blocks = usage.blocks,
          .live_bytes = usage.bytes,
          .peak_bytes = usage.peak_bytes,
          .pool_bytes = transport_->ledger().budget(),
          .borrowed_blocks = transport_->borrowed_blocks(),
          .pinned_bytes = transport_->pinned_bytes(),
          .bytes_copied = transport_->copies().bytes(),
          .bytes_staged = transport_->bytes_staged(),
          .messages_dropped = dropped_,
          .messages_lost = lost_,
          .asks_expired = expired_,
          .failures_unread = unread_failures_.count(),
          .actors = registry_.actors(),
          .blocked_actors = static_cast<std::uint64_t>(blocked_.load()),
          .stalled_actors = remotes_.stalled_count(),
          .deadlocks = hangs_.probes().deadlock_count(),
          .peers = remotes_.linked_count(),
          .restarts = restarts_,
          .hosts = other_hosts_.bridge_count()};
}

bool Core::run_until_idle() {
  bool any = false;
  while (scheduler_.run_remaining() != 0 || poller_.drain(true) || service_.step(Deadline()) ||
         waits_.examine_due()) {
    any = true;
  }
  return any;
}

void Core::serve_manually(std::chrono::nanoseconds patience) {
  if (poller_.drain(true) || service_.step(Deadline()) || remotes_.linked_count() == 0) return;
  if (!service_.step(Clock::now() + patience)) timers_.set(timers_.now() + patience);
}

void Core::pass_manually(std::chrono::nanoseconds length) {
  constexpr std::size_t kJobs = 16;
  const auto ran = scheduler_.run_remaining(kJobs);
  if (ran == 0) serve_manually(length);
  if (ran == 0 || ran == kJobs) timers_.set(timers_.now() + length);
}

Woke Core::step_manually(Deadline deadline) {
  if (run_until_idle()) return Woke::ready;
  if (timers_.now() >= deadline) return Woke::timed_out;
  if (remotes_.linked_count() != 0 && service_.step(Clock::now() + kManualPatience))
    return Woke::ready;
  const auto next = std::min(deadline, timers_.next());
  if (next == kNever) return Woke::would_block;
  timers_.set(std::max(next, timers_.now()));
  return Woke::ready;
}

}  // namespace baton::detail
