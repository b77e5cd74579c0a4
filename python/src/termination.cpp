#include "python/src/termination.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <utility>

#include "actors/src/binding/binding.hpp"
#include "python/src/imports.hpp"
#include "python/src/node.hpp"

// Signal handlers run most of this. baton/multiprocessing/_parent_pipe.py describes the parent
// pipes.

namespace baton::python {
namespace {

/// How long an orphan has to begin handling a signal, or to leave once it has finished.
constexpr timespec kOrphansTime{.tv_sec = 0, .tv_nsec = 800'000'000};

constexpr std::size_t kMostDescriptors = std::size_t{1} << 20;

/// A bit for each descriptor that is a child's end of its parent pipe.
std::array<std::atomic<std::uint64_t>, kMostDescriptors / 64> parent_pipes;

enum class SignalState : std::uint8_t {
  none,
  pending,  ///< The signal has come, and Python has yet to run the program's handler.
  begun,
};

/// This process as the child of another.
struct {
  std::atomic<pid_t> pid{0};
  timer_t killer{};
  std::atomic<bool> is_orphan{false};
  std::atomic<SignalState> handling{SignalState::none};
  std::atomic<int> parent_pipe{-1};
  std::atomic<std::time_t> pending_seconds{0};  // What an orphan has while a signal is pending.
  std::array<std::atomic<void (*)(int)>, NSIG> next_handlers{};
} as_child;

/// What a parent pipe sends in place of SIGKILL. Its default action ends a child that is not ready.
int orphan_signal() { return SIGRTMAX - 3; }

void set_parent_pipes_signal(int number) {
  for (std::size_t word = 0; word < parent_pipes.size(); ++word) {
    for (std::uint64_t bits = parent_pipes[word]; bits != 0; bits &= bits - 1) {
      ::fcntl(static_cast<int>((64 * word) + std::countr_zero(bits)), F_SETSIG, number);
    }
  }
}

void tell_children_and_die() {
  set_parent_pipes_signal(orphan_signal());
  static_cast<void>(std::signal(SIGTERM, SIG_DFL));
  ::kill(::getpid(), SIGTERM);
}

void end_by_sigterm() {
  detail::PoolMemory::note_sigterm();
  if (!detail::begin_last_wind_down()) tell_children_and_die();
}

bool is_in_logging() noexcept {
  try {
    return from_python("baton._logging_locks", "is_in_logging")().is(Py_True);
  } catch (const nanobind::python_error&) {
    return false;
  }
}

int sleep_for_good(void* /*unused*/) {
  // There it may hold a handler's lock, which the actors and the node's log are about to need.
  if (is_in_logging() && Py_AddPendingCall(sleep_for_good, nullptr) == 0) return 0;
  PyEval_SaveThread();
  while (true) ::pause();
}

/// The signal has ended the program, so its next line must not run while the actors wind down.
void stop_main_thread() { Py_AddPendingCall(sleep_for_good, nullptr); }

void list_parent_pipe(std::size_t childs_end, bool is_open) {
  if (childs_end >= kMostDescriptors) return;
  const auto bit = std::uint64_t{1} << (childs_end % 64);
  is_open ? parent_pipes[childs_end / 64] |= bit : parent_pipes[childs_end / 64] &= ~bit;
}

/// An orphan lives for as long as it handles a signal, and until the next.
void decide_orphans_fate() {
  if (!as_child.is_orphan) return;
  SignalState handling{};
  do {
    handling = as_child.handling;
    itimerspec time{};
    if (handling == SignalState::none) time.it_value = kOrphansTime;
    if (handling == SignalState::pending) time.it_value.tv_sec = as_child.pending_seconds;
    ::timer_settime(as_child.killer, 0, &time, nullptr);
    set_parent_pipes_signal(handling != SignalState::none ? SIGKILL : orphan_signal());
  } while (handling != as_child.handling);
  if (handling == SignalState::none) return;
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, SIG_DFL));
}

void become_orphan(int /*number*/) {
  const int saved = errno;
  if (as_child.pid != ::getpid()) ::kill(::getpid(), SIGKILL);
  as_child.is_orphan = true;
  decide_orphans_fate();
  errno = saved;
}

void show_pending_signal(int number) {
  const int saved = errno;
  auto none = SignalState::none;
  if (as_child.pid == ::getpid() &&
      as_child.handling.compare_exchange_strong(none, SignalState::pending)) {
    ::fcntl(as_child.parent_pipe, F_SETFL, O_ASYNC | O_NONBLOCK);
    decide_orphans_fate();
  }
  if (number == SIGTERM) detail::PoolMemory::note_sigterm();
  errno = saved;
  as_child.next_handlers[number].load()(number);
}

/// Goes in front of the native handler that `signal.signal` has just set.
void show_when_pending(int number, int parent_pipe, double seconds) {
  struct sigaction action{};
  if (::sigaction(number, nullptr, &action) != 0) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      action.sa_handler == show_pending_signal)
    return;
  as_child.parent_pipe = parent_pipe;
  as_child.pending_seconds = static_cast<std::time_t>(seconds) + 1;
  as_child.next_handlers.at(number) = std::exchange(action.sa_handler, show_pending_signal);
  ::sigaction(number, &action, nullptr);
}

void prepare_for_orphaning() {
  if (as_child.pid == ::getpid()) return;
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  if (::timer_create(CLOCK_MONOTONIC, &event, &as_child.killer) != 0) return;
  as_child.is_orphan = false;
  as_child.handling = SignalState::none;
  as_child.pid = ::getpid();
  struct sigaction action{};
  action.sa_handler = become_orphan;
  action.sa_flags = SA_RESTART;
  ::sigaction(orphan_signal(), &action, nullptr);
  ::sigaddset(&action.sa_mask, orphan_signal());
  ::pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

}  // namespace

void tell_actors_of_sigterm(bool is_supervised) {
  detail::Core& core = detail::NodeAccess::core(this_node());
  core.transport().self()->pool().take_notes_of_sigterm();
  detail::catch_sigterm(end_by_sigterm);
  if (is_supervised) {
    detail::prepare_last_wind_down(
        core.surveyor(), {.stop_program = stop_main_thread, .die = tell_children_and_die});
  }
  from_python("baton._sigterm", "watch")();
}

void bind_termination(nanobind::module_& module) {
  module.def("catch_sigterm", [] { detail::catch_sigterm(end_by_sigterm); });
  module.def("overhear_sigterm",
             [] { detail::overhear_sigterm(detail::PoolMemory::note_sigterm); });
  module.def("list_parent_pipe", list_parent_pipe);
  module.def("prepare_for_orphaning", prepare_for_orphaning);
  module.def("show_when_pending", show_when_pending);
  module.def("set_handling_signal", [](bool is_handling) {
    if (as_child.pid != ::getpid()) return;
    const auto handling = is_handling ? SignalState::begun : SignalState::none;
    if (as_child.handling.exchange(handling) != handling) decide_orphans_fate();
  });
}

}  // namespace baton::python
