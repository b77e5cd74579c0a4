#include "python/src/signal_wakeup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "baton/detail/immortal.hpp"
#include "python/src/behaviors.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

/// What a handler raises ends the actor, as if a method had.
void run_signal_handlers(detail::Actor& actor) {
  run_or_fail([&] {
    if (PyErr_CheckSignals() == 0) return;
    const nb::python_error error;
    if (!error.matches(PyExc_SystemExit) || nb::bool_(error.value().attr("code"))) {
      throw nb::python_error(error);
    }
    actor.obey({.order = detail::Command::Order::stop});
  });
}

}  // namespace

SignalWakeup::SignalWakeup(detail::Actor& actor) {
  const nb::object reading_end = from_python("baton._host", "open_signal_pipe")();
  if (reading_end.is_none()) return;
  auto opened = detail::Fd::open(
      "wait for signals", [&] { return ::fcntl(nb::cast<int>(reading_end), F_DUPFD_CLOEXEC, 0); });
  if (opened.is_err()) return;
  const detail::Immortal<detail::Fd> pipe(*std::move(opened));  // A call may outlast the watch.
  const auto on_signal = [fd = pipe.value.get(), weak = actor.weak_from_this()] {
    for (std::array<char, 64> numbers{}; ::read(fd, numbers.data(), numbers.size()) > 0;) {
    }
    if (const auto living = std::static_pointer_cast<detail::Actor>(weak.lock())) {
      living->run_soon([own = living.get()] { run_signal_handlers(*own); });
    }
  };
  watch_ = actor.runtime().service().watch(pipe.value, on_signal).unwrap_or({});
}

}  // namespace baton::python
