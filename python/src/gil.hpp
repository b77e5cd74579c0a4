#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "actors/src/binding/binding.hpp"
#include "baton/result.hpp"
#include "baton/time.hpp"

// Letting go of the GIL, taking it, and waiting in a way that Ctrl-C ends.
//
// No thread of the core takes the GIL, except an actor's own and the log's, which hold no lock of
// the core's then. So whatever does not wait may be called with the GIL held.

namespace baton::python {

namespace nb = nanobind;

/// Never returns if the interpreter is finalizing, except on the main thread.
void park_if_left_behind() noexcept;

/// An interpreter that is finalizing ends a thread that asks for the GIL by unwinding it, which
/// would run destructors that need the GIL. This has the thread sleep until the process ends.
template <class Call>
decltype(auto) or_park(Call call) {
  // A destructor, because that unwinding cannot be caught from inside another `catch`.
  struct Guard {
    Guard() = default;
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { park_if_left_behind(); }
  } const guard;
  return call();
}

/// Lets other Python threads run while it exists.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Holds the GIL, on any thread.
class WithGil {
 public:
  WithGil() noexcept;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  PyGILState_STATE state_;
};

template <class Call>
decltype(auto) without_gil(Call call) {
  const WithoutGil unlocked;
  return call();
}

/// Calls Python code that may run for long.
template <class... Args>
nb::object call(nb::handle function, Args&&... args) {
  return or_park([&] { return function(std::forward<Args>(args)...); });
}

/// A Python object that any thread may drop, with or without the GIL.
class Held {
 public:
  Held() = default;
  explicit Held(nb::handle object);

  /// Invalid if it is empty, or was made from `None`.
  [[nodiscard]] nb::handle get() const noexcept { return object_.get(); }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  std::shared_ptr<PyObject> object_;
};

/// Seconds, or `None` for no limit. Raises for anything else.
Timeout timeout_of(nb::handle seconds);

/// Whether Python runs signal handlers on this thread.
bool handles_signals() noexcept;
void set_signal_thread(unsigned long ident) noexcept;

/// How long the main thread waits before it looks for a signal.
inline constexpr std::chrono::milliseconds kSignalLatency{100};

/// Calls `attempt(Timeout)`, which gives a `Result`, without the GIL. On the main thread it does so
/// in slices, again after each `timed_out`, and throws what a signal handler raises between them.
template <class Attempt>
auto wait(Timeout timeout, Attempt attempt) {
  using std::chrono::nanoseconds;
  if (!handles_signals()) return without_gil([&] { return attempt(timeout); });
  const auto deadline = detail::Clock::now() + timeout.length();
  detail::LongWait whole;
  for (auto left = timeout.length();;) {
    const bool is_last = left <= kSignalLatency;
    auto result = without_gil([&] {
      const detail::LongWait::Slice slice(whole, is_last);
      return attempt(Timeout(is_last ? left : kSignalLatency));
    });
    if (is_last || result.is_ok() || result.error().kind() != ErrorKind::timed_out) return result;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    left = std::max<nanoseconds>(deadline - detail::Clock::now(), nanoseconds(1));
  }
}

/// As `wait`, for `work` that cannot be done in slices. If Ctrl-C ends the wait, `work` goes on in
/// a thread of its own and its result is dropped, so it must own all that it uses.
template <class Work>
auto wait_aside(Work work) {
  if (!handles_signals() || detail::this_thread.actor != nullptr)
    return without_gil(std::ref(work));
  std::promise<decltype(work())> promise;
  auto outcome = promise.get_future();
  std::thread([done = std::move(promise),
               owned = std::make_unique<Work>(std::move(work))]() mutable {
    auto result = (*owned)();
    owned.reset();
    done.set_value(std::move(result));
  }).detach();
  while (without_gil([&] { return outcome.wait_for(kSignalLatency); }) !=
         std::future_status::ready) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  return outcome.get();
}

}  // namespace baton::python
