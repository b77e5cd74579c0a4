#include "actors/src/signals/last_wind_down.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/wind_down/wind_down.hpp"
#include "baton/detail/thread.hpp"

namespace baton::detail {
namespace {

std::atomic<pid_t> last_wind_down_pid{0};
std::atomic<int> last_wind_down_event{-1};
std::atomic<bool> has_last_wind_down_begun{false};

bool has_supervised_children(Registry& registry) {
  return std::ranges::any_of(registry.all(), [](const auto& mailbox) {
    return dynamic_cast<Forwarder*>(mailbox.get()) != nullptr && !mailbox->has_ended();
  });
}

void run_last_wind_down(Surveyor& surveyor, LastWindDown steps) {
  Runtime& runtime = surveyor.remotes().runtime();
  if (runtime.is_closing() || !has_supervised_children(surveyor.remotes().messaging().registry))
    return steps.die();
  auto thread =
      start_thread("baton-sigterm", [steps, &surveyor, node = runtime.shared_from_this()] {
        steps.stop_program();
        WindDown ending(surveyor, {.limit = node->options().stop_timeout,
                                   .is_abandoned = [&] { return node->is_closing(); }});
        ending.finish_work();
        ending.stop_in_waves();
        steps.die();
      });
  thread.is_ok() ? thread->detach() : steps.die();
}

/// Lasts as long as the node's timers.
struct LastWindDownWatch {
  LastWindDownWatch(Fd opened, LastWindDown what) : event(std::move(opened)), steps(what) {}
  LastWindDownWatch(const LastWindDownWatch&) = delete;
  LastWindDownWatch& operator=(const LastWindDownWatch&) = delete;
  ~LastWindDownWatch() {
    pid_t own = ::getpid();
    if (generation.inherited() || !last_wind_down_pid.compare_exchange_strong(own, 0)) return;
    if (has_last_wind_down_begun) steps.die();  // The service thread may have stopped before it.
  }

  Generation generation;
  Fd event;
  LastWindDown steps;
  ServiceThread::Watch watch;
};

}  // namespace

void prepare_last_wind_down(Surveyor& surveyor, LastWindDown steps) {
  Runtime& runtime = surveyor.remotes().runtime();
  if (last_wind_down_pid == ::getpid()) return;
  auto event = Fd::open("wait for SIGTERM", [] { return ::eventfd(0, EFD_CLOEXEC); });
  if (event.is_err()) return;
  auto prepared = std::make_unique<LastWindDownWatch>(*std::move(event), steps);
  auto watch = runtime.service().watch(prepared->event,
                                       [&surveyor, steps] { run_last_wind_down(surveyor, steps); });
  if (watch.is_err()) return;
  prepared->watch = *std::move(watch);
  has_last_wind_down_begun = false;
  last_wind_down_event = prepared->event.get();
  last_wind_down_pid = ::getpid();
  runtime.timers().at(kNever, [kept = std::move(prepared)] {});
}

bool begin_last_wind_down() noexcept {
  has_last_wind_down_begun = true;
  return last_wind_down_pid == ::getpid() && ::eventfd_write(last_wind_down_event, 1) == 0;
}

}  // namespace baton::detail
