#include "actors/src/runtime/spin.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <string_view>
#include <utility>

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
/// After this long, a thread that has a core to itself asks whether another could use it.
constexpr microseconds kBeforeAsking{12};
constexpr int kAttemptsPerClockRead = 16;
constexpr int kMostFailures = 8;

struct RecentWaits {
  int failures = 0;
  int skips = 0;
  bool crowded = false;
};

constinit thread_local RecentWaits history;

bool attempt_briefly(FunctionRef<bool()> attempt) {
  for (int count = 0; count < kAttemptsPerClockRead; ++count) {
    if (attempt()) return true;
    relax();
  }
  return false;
}

bool spin(FunctionRef<bool()> attempt, const CpuLoad* cpu_load, Haste haste) {
  if (history.crowded ? attempt() : attempt_briefly(attempt)) return true;
  const auto start = Clock::now();
  for (auto now = start; !history.crowded && now - start < kBeforeYielding; now = Clock::now()) {
    if (attempt_briefly(attempt)) return true;
  }
  for (auto before = Clock::now(); before - start < kSpin; before = Clock::now()) {
    ::sched_yield();
    const auto away = Clock::now() - before;
    history.crowded = away > kLoneYield;
    if (away > kLostTurn || (history.crowded && haste == Haste::patient)) return false;
    if (attempt()) return true;
    if (cpu_load == nullptr || history.crowded || before - start < kBeforeAsking) continue;
    if (std::exchange(cpu_load, nullptr)->are_oversubscribed()) return false;
  }
  return false;
}

}  // namespace

bool spin_until(FunctionRef<bool()> attempt, const CpuLoad* cpu_load, Haste haste) {
  if (history.skips > 0) {
    --history.skips;
    return attempt();
  }
  if (spin(attempt, cpu_load, haste)) {
    history.failures = 0;
    return true;
  }
  history.failures = std::min(history.failures + 1, kMostFailures);
  history.skips = (1 << history.failures) / 4;
  return attempt();
}

CpuLoad::CpuLoad()
    : load_(Fd::open("read the load", [] { return ::open("/proc/loadavg", O_RDONLY | O_CLOEXEC); })
                .unwrap_or({})),
      online_(static_cast<unsigned>(::get_nprocs())) {}

bool CpuLoad::are_oversubscribed() const noexcept {
  std::array<char, 96> buffer{};
  const auto size = ::pread(load_.get(), buffer.data(), buffer.size(), 0);
  if (size <= 0) return false;

  // "0.52 0.58 0.59 3/176 27306": three threads can run now.
  std::string_view text(buffer.data(), static_cast<std::size_t>(size));
  text = text.substr(0, text.find('/'));
  text.remove_prefix(text.rfind(' ') + 1);
  unsigned runnable = 0;
  std::from_chars(text.data(), text.data() + text.size(), runnable);
  return runnable > online_;
}

}  // namespace baton::detail
