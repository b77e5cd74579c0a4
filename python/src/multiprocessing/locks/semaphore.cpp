#include "python/src/multiprocessing/locks/semaphore.hpp"

#include <fmt/core.h>

#include "python/src/gil.hpp"
#include "python/src/log.hpp"

namespace baton::python::mp {

bool Semaphore::acquire(Timeout timeout) {
  if (take()) return true;
  const bool taken = shared_.sleepers.await(
      deadline_after(timeout), [&] { return take(); }, [&] { report_dead_takers(); });
  if (taken && value() > 0) shared_.sleepers.wake_one();
  return taken;
}

bool Semaphore::take() {
  auto added = shared_.added.load();
  if (first_ + added <= 0) return false;
  auto& held = takers_.own().count;
  ++held;  // First, so that no death leaves a unit that nobody is known to have.
  while (first_ + added > 0) {
    if (!shared_.added.compare_exchange_weak(added, added - 1)) continue;
    next_report_ = detail::kNever;
    return true;
  }
  --held;
  return false;
}

void Semaphore::release() {
  auto& held = takers_.own().count;
  auto added = shared_.added.load();
  do {
    if (first_ + added >= most_) throw nb::value_error("semaphore or lock released too many times");
  } while (!shared_.added.compare_exchange_weak(added, added + 1));
  --held;
  shared_.sleepers.wake_one();
}

void Semaphore::report_dead_takers() {
  constexpr std::chrono::milliseconds kReportAfter{500};
  if (first_ == 0) return;  // Such a one counts events, which nobody gives back.
  const auto now = detail::Clock::now();
  if (next_report_ == detail::kNever) next_report_ = now + kReportAfter;
  if (now < next_report_) return;
  next_report_ = now + kReportAfter;

  std::int64_t lost = 0;
  std::string names;
  for (const auto& taker : takers_.entries()) {
    const ProcessMark process = taker.process;
    const bool is_dead = taker.count > 0 && process != 0 && has_ended(process);
    if (is_dead) names += (names.empty() ? "" : " and ") + taker.name.describe(process);
    if (is_dead || taker.count < 0) lost += taker.count;
  }
  if (lost <= 0 || std::exchange(reported_, lost) == lost) return;
  queue_log_line(LogLevel::warning,
                 fmt::format("waiting for a semaphore of {}, of which {} took {} and ended: call "
                             "release() in their place",
                             first_, names, lost));
}

}  // namespace baton::python::mp
