#include "actors/src/runtime/spin.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "baton/time.hpp"
#include "transport/src/os/processor.hpp"

namespace baton::detail {
namespace {

using std::chrono::microseconds;

/// Long enough to catch the answer of a peer that had to be woken first.
constexpr microseconds kSpin{80};
/// A busy peer answers within this, so until then no system call is made.
constexpr microseconds kBeforeYielding{5};
/// A yield that takes longer has run another thread.
constexpr microseconds kLoneYield{2};
/// A yield that takes longer has met a thread that only a wake-up would have displaced.
constexpr microseconds kLostTurn{500};
constexpr int kAttemptsPerClockRead = 16;
constexpr int kMostFailures = 8;

/// The processor time that it takes to sleep and be woken. To spin for longer wastes some.
constexpr microseconds kSleepCost{5};
/// Enough for a few whole spins, in which two threads that sleep by turns can get back in step.
constexpr microseconds kMostWaste{200};
/// Under a scarce quota, so many waits without spinning follow. A wait then wastes about 1 us.
constexpr int kWaitsAfterWaste = 200;

struct RecentWaits {
  int failures = 0;
  int skips = 0;
  bool crowded = false;
  Clock::duration waste{};
};

struct SpinOutcome {
  bool found = false;
  /// Without the time for which other threads had the core.
  Clock::duration spent{};
};

constinit thread_local RecentWaits history;

bool attempt_briefly(FunctionRef<bool()> attempt) {
  for (int count = 0; count < kAttemptsPerClockRead; ++count) {
    if (attempt()) return true;
    relax();
  }
  return false;
}

SpinOutcome spin(FunctionRef<bool()> attempt, Haste haste) {
  const auto start = Clock::now();
  for (auto now = start; !history.crowded && now - start < kBeforeYielding; now = Clock::now()) {
    if (attempt_briefly(attempt)) return {true, now - start};
  }
  Clock::duration spent{};
  Clock::duration given_away{};
  for (auto before = Clock::now(); before - start < kSpin; before = Clock::now()) {
    spent = before - start - given_away;
    ::sched_yield();
    const auto away = Clock::now() - before;
    history.crowded = away > kLoneYield;
    if (history.crowded) given_away += away;
    if (away > kLostTurn || (history.crowded && haste == Haste::patient)) break;
    if (attempt()) return {true, spent};
  }
  return {false, spent};
}

void learn_from(SpinOutcome outcome, CpuLimits& limits) {
  history.failures = outcome.found ? 0 : std::min(history.failures + 1, kMostFailures);
  history.skips = (1 << history.failures) / 4;

  const auto saved = outcome.found ? kSleepCost : microseconds();
  history.waste = std::max(history.waste + outcome.spent - saved, Clock::duration());
  if (history.waste < kMostWaste) return;
  history.waste = {};
  if (limits.is_quota_scarce(Clock::now())) history.skips = kWaitsAfterWaste;
}

}  // namespace

bool spin_until(FunctionRef<bool()> attempt, CpuLimits& limits, Haste haste) {
  if (history.skips > 0) {
    --history.skips;
    return attempt();
  }
  if (history.crowded ? attempt() : attempt_briefly(attempt)) {
    history.failures = 0;
    return true;
  }
  const auto outcome = spin(attempt, haste);
  learn_from(outcome, limits);
  return outcome.found || attempt();
}

}  // namespace baton::detail
