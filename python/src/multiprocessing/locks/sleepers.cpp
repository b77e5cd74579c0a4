#include "python/src/multiprocessing/locks/sleepers.hpp"

#include "python/src/gil.hpp"

namespace baton::python::mp {
namespace {

constexpr std::chrono::milliseconds kLookForDeaths{100};

/// False if the word is still `seen` at the next time to look.
bool sleep_until_look(Futex& futex, std::uint32_t seen, detail::Deadline deadline) {
  const auto until = std::min(deadline, detail::Clock::now() + kLookForDeaths);
  while (true) {
    const auto woke = without_gil([&] { return futex.sleep(seen, until); });
    if (woke == Futex::Woke::changed) return true;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (woke == Futex::Woke::timed_out) return false;
  }
}

}  // namespace

bool sleep_and_look(Futex& futex, std::uint32_t seen, detail::Deadline deadline,
                    detail::FunctionRef<void()> look) {
  while (!sleep_until_look(futex, seen, deadline)) {
    look();
    if (detail::Clock::now() >= deadline) return false;
  }
  return true;
}

bool Sleepers::await(detail::Deadline deadline, detail::FunctionRef<bool()> take,
                     detail::FunctionRef<void()> look) {
  while (detail::Clock::now() < deadline) {
    const auto seen = futex_.load();
    any_ = true;
    if (take()) return true;
    // It tries again after each look too, for the one who was woken may have been killed.
    const bool was_woken = sleep_until_look(futex_, seen, deadline);
    any_ = true;
    if (take()) return true;
    if (!was_woken) look();
  }
  look();
  return take();
}

}  // namespace baton::python::mp
