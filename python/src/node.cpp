#include "python/src/node.hpp"

#include <nanobind/stl/vector.h>

#include <future>
#include <thread>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/gpu_pool.hpp"
#include "python/src/bindings.hpp"
#include "python/src/gil.hpp"
#include "python/src/log.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

constexpr std::chrono::milliseconds kLastSteps{500};

/// Guarded by the GIL.
struct Process {
  // Python's actors have threads of their own, so the workers have little to do.
  NodeOptions options{.threads = 1};
  std::shared_ptr<detail::Core> core;
  bool is_hosted = false;
  bool is_exiting = false;
};

Process& process() {
  static Process* const kProcess = std::make_unique<Process>().release();
  return *kProcess;
}

void configure(std::uint32_t threads, std::uint64_t pool_bytes, nb::handle stall_after,
               std::vector<uid_t> trusted_users, std::uint64_t gpu_pool_bytes, int gpu_sharing,
               bool inspectable, const nb::bytes& credentials, nb::handle lost_after, bool unpickle,
               nb::handle stop_timeout) {
  if (process().core) {
    throw Error(ErrorKind::invalid_argument,
                "this process's node has started: call baton.configure before anything else of "
                "Baton's, or after baton.shutdown()");
  }
  process().options = {
      .threads = threads,
      .pool_bytes = pool_bytes,
      .stall_after = timeout_of(stall_after),
      .trusted_users = std::move(trusted_users),
      .gpu = {gpu_pool_bytes, static_cast<GpuSharing>(gpu_sharing)},
      .inspectable = inspectable,
      .hosts = {.credentials = std::string(credentials.c_str(), credentials.size()),
                .lost_after = timeout_of(lost_after),
                .unpickle = unpickle},
      .stop_timeout = timeout_of(stop_timeout)};
}

/// Gives the first `SystemExit` that a signal's handler raises meanwhile, since that asks for what
/// is under way. A second one is thrown.
std::exception_ptr wait_through_an_exit(Timeout patience, const auto& await) {
  std::exception_ptr exit;
  while (true) {
    try {
      if (wait(patience, await).is_ok() || !patience.is_never()) return exit;
    } catch (const nb::python_error& error) {
      if (exit || !error.matches(PyExc_SystemExit)) throw;
      exit = std::current_exception();
    }
  }
}

/// With a `grace`, the work that is left is given up, and children are killed after that long,
/// unless it `spares_on_stop` and one is running. It returns without waiting for a handler that is
/// stuck.
void shutdown(nb::handle grace, bool for_good, bool spares_on_stop) {
  Process& self = process();
  self.is_exiting = for_good;
  if (!self.core) return;
  if (!for_good && (self.is_hosted || detail::this_thread.actor != nullptr)) {
    throw Error(ErrorKind::invalid_argument,
                "an actor cannot shut down the node that it runs on: use context().stop()");
  }
  const auto core = self.core;
  core->scheduler().user_threads().withdraw();
  const Timeout patience = timeout_of(grace);
  core->spare_stop_hooks(spares_on_stop);
  if (!patience.is_never()) core->hurry(patience.length());
  std::packaged_task<void()> task([core] { core->shutdown(); });
  const auto done = task.get_future();
  std::thread thread(std::move(task));
  const auto await = [&](Timeout slice) -> Result<void> {
    const auto length = std::min<std::chrono::nanoseconds>(slice.length(), kSignalLatency);
    if (done.wait_for(length) == std::future_status::ready || core->is_stuck()) return {};
    return Error(ErrorKind::timed_out, "");
  };
  // What is past the grace is only the wait for killed children, and for slow peers.
  const auto finish = [&](detail::Deadline killed_at) {
    without_gil([&] {
      const auto deadline = killed_at + kLastSteps;
      while (await(kSignalLatency).is_err() && detail::Clock::now() < deadline) {
      }
      const bool has_ended = done.wait_for(kSignalLatency) == std::future_status::ready;
      has_ended ? thread.join() : thread.detach();
      flush_log();
    });
    // Until now, so that an `on_stop` which uses the node starts no other.
    if (self.core == core && !for_good) self.core.reset();
  };
  const auto await_on_stop = [&](Timeout slice) -> Result<void> {
    return core->spares_stop_hooks() ? await(slice) : Result<void>();
  };
  std::exception_ptr exit;
  try {
    exit = wait_through_an_exit(patience, await);
    while (wait(Timeout::never(), await_on_stop).is_err()) {
    }
  } catch (...) {
    core->spare_stop_hooks(false);
    core->hurry({});
    finish(detail::Clock::now());
    throw;
  }
  finish(detail::Clock::now());
  if (exit && !for_good) std::rethrow_exception(exit);
}

nb::dict gpu_stats(int device) {
  const Node node = this_node();
  const auto stats = without_gil([&] { return gpu::pool_stats(node, device_at(device)); }).unwrap();
  nb::dict counters;
  counters["allocated_bytes"] = stats.allocated.current;
  counters["peak_allocated_bytes"] = stats.allocated.peak;
  counters["active_bytes"] = stats.active.current;
  counters["peak_active_bytes"] = stats.active.peak;
  counters["requested_bytes"] = stats.requested.current;
  counters["peak_requested_bytes"] = stats.requested.peak;
  counters["reserved_bytes"] = stats.reserved.current;
  counters["peak_reserved_bytes"] = stats.reserved.peak;
  counters["budget_bytes"] = stats.budget_bytes;
  return counters;
}

void empty_gpu_cache(int device) {
  const Node node = this_node();
  without_gil([&] { return gpu::empty_cache(node, device_at(device)); }).unwrap();
}

void enter_forked_child() {
  Process& self = process();
  const detail::Immortal<std::shared_ptr<detail::Core>> abandoned(std::move(self.core));
  self.is_hosted = false;
  self.is_exiting = false;
  detail::this_thread = {};
  set_signal_thread(PyThread_get_thread_ident());
  forget_log();
}

}  // namespace

Node this_node() {
  Process& self = process();
  if (!self.core) [[unlikely]] {
    if (self.is_exiting) throw Error(ErrorKind::closed, "the interpreter is exiting");
    NodeOptions options = self.options;
    options.on_log = queue_log_line;
    self.core = detail::Core::start(std::move(options)).unwrap();
    const auto core = self.core;  // Another thread may run during the call.
    call(nb::module_::import_("baton._exit").attr("watch_for_end_of_child"));
    return detail::NodeAccess::make(core, false);
  }
  return detail::NodeAccess::make(self.core, false);
}

bool unpickles_from_hosts() {
  const Process& self = process();
  return (self.core ? self.core->options() : self.options).hosts.unpickle;
}

void without_waiting(const Node& node, detail::FunctionRef<void()> call) {
  const detail::ThisThread outer = detail::this_thread;
  detail::this_thread.worker_of = &detail::NodeAccess::core(node).scheduler();
  without_gil(call);
  detail::this_thread = outer;
}

nb::object to_python(const Stats& stats) {
  nb::dict counters;
  counters["live_blocks"] = stats.live_blocks;
  counters["live_bytes"] = stats.live_bytes;
  counters["peak_bytes"] = stats.peak_bytes;
  counters["pool_bytes"] = stats.pool_bytes;
  counters["borrowed_blocks"] = stats.borrowed_blocks;
  counters["pinned_bytes"] = stats.pinned_bytes;
  counters["bytes_copied"] = stats.bytes_copied;
  counters["bytes_staged"] = stats.bytes_staged;
  counters["messages_dropped"] = stats.messages_dropped;
  counters["messages_lost"] = stats.messages_lost;
  counters["asks_expired"] = stats.asks_expired;
  counters["failures_unread"] = stats.failures_unread;
  counters["actors"] = stats.actors;
  counters["blocked_actors"] = stats.blocked_actors;
  counters["stalled_actors"] = stats.stalled_actors;
  counters["deadlocks"] = stats.deadlocks;
  counters["peers"] = stats.peers;
  counters["restarts"] = stats.restarts;
  counters["hosts"] = stats.hosts;
  return counters;
}

std::shared_ptr<detail::Core> core_of(const Node& node) {
  return detail::NodeAccess::core(node).share();
}

void adopt_node(detail::Core& core) {
  Process& self = process();
  // What the program made before it was told what to host stays good until the process ends.
  const detail::Immortal<std::shared_ptr<detail::Core>> earlier(std::move(self.core));
  self.core = core.share();
  self.is_hosted = true;
}

void bind_node(nb::module_& module) {
  const nb::object main_thread = nb::module_::import_("threading").attr("main_thread")();
  set_signal_thread(nb::cast<unsigned long>(main_thread.attr("ident")));
  // Not Python's hook, which would run after those of modules that were imported earlier.
  ::pthread_atfork(nullptr, nullptr, enter_forked_child);

  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("configure", configure, any, any, or_none, any, any, any, any, any, or_none, any,
             or_none);
  module.def("shutdown", shutdown, or_none, any, any);
  module.def("stop_timeout", [] {
    const Process& self = process();
    const Timeout limit = (self.core ? self.core->options() : self.options).stop_timeout;
    return std::chrono::duration<double>(limit.length()).count();
  });
  module.def("expect_thread", [](pid_t thread) {
    if (process().core) process().core->scheduler().user_threads().expect(thread);
  });
  module.def("is_started", [] { return process().core != nullptr; });
  module.def("stats", [] { return to_python(this_node().stats()); });
  module.def("gpu_stats", gpu_stats);
  module.def("empty_gpu_cache", empty_gpu_cache);
}

}  // namespace baton::python
