#pragma once

#include <fmt/core.h>

#include <array>

#include "python/src/gil.hpp"
#include "python/src/log.hpp"
#include "python/src/multiprocessing/locks/process_table.hpp"
#include "python/src/multiprocessing/locks/sleepers.hpp"

namespace baton::python::mp {

/// One process's view of a semaphore in shared memory. Anyone may release it, so no death poisons
/// it. A wait is logged if processes that have ended took more than has been given back.
class Semaphore {
 public:
  /// All zeros at first.
  struct Shared {
    std::atomic<std::int64_t> added;  ///< To the first value.
    Sleepers sleepers;
    std::array<ProcessTable::Entry, 64>
        takers;  ///< What each has taken, less what it has released.
  };

  Semaphore(Shared& shared, std::int64_t first, std::int64_t most)
      : shared_(shared), takers_(shared.takers), first_(first), most_(most) {}

  bool acquire(Timeout timeout) {
    if (take()) return true;
    const bool taken = shared_.sleepers.await(
        deadline_after(timeout), [&] { return take(); }, [&] { report_dead_takers(); });
    if (taken && value() > 0) shared_.sleepers.wake_one();
    return taken;
  }

  void release() {
    auto& held = takers_.own().count;
    auto added = shared_.added.load();
    do {
      if (first_ + added >= most_)
        throw nb::value_error("semaphore or lock released too many times");
    } while (!shared_.added.compare_exchange_weak(added, added + 1));
    --held;
    shared_.sleepers.wake_one();
  }

  [[nodiscard]] std::int64_t value() const noexcept { return first_ + shared_.added; }
  [[nodiscard]] std::int64_t most() const noexcept { return most_; }

 private:
  bool take() {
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

  void report_dead_takers() {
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

  Shared& shared_;
  ProcessTable takers_;
  std::int64_t first_;
  std::int64_t most_;
  std::int64_t reported_ = 0;
  detail::Deadline next_report_ = detail::kNever;  // Never, while the last try has succeeded.
};

}  // namespace baton::python::mp
