#include "actors/src/hangs/hindrance.hpp"

#include <fmt/core.h>

#include "actors/src/core.hpp"
#include "actors/src/hangs/full_pool.hpp"

namespace baton::detail {

void Hindrance::note(Core& core, Cause cause, FunctionRef<std::string()> subject) {
  // Attempts are some milliseconds apart, unless the sender has given up.
  constexpr std::chrono::seconds kLongestGap{2};
  const auto now = core.timers().now();
  {
    const std::scoped_lock lock(mutex_);
    if (!is_noted_.exchange(true) || now - last_ > kLongestGap) {
      first_ = now;
      is_reported_ = false;
    }
    last_ = now;
    if (now - first_ < Hangs::kLongForMemory || std::exchange(is_reported_, true)) return;
  }
  auto what = fmt::format("{} in pid {} has waited {} s", subject(), core.transport().self()->pid(),
                          Hangs::kLongForMemory.count());
  if (cause.lacking_bytes == 0) what = fmt::format("{}: {}", what, cause.text);
  // The caller may hold any lock.
  core.timers().soon([&core, line = std::move(what), bytes = cause.lacking_bytes] {
    if (bytes == 0) return core.log(LogLevel::warning, line);
    if (!core.hangs().may_report_pool()) return;
    core.log(LogLevel::warning,
             fmt::format("the pool is full: {} for {}: {}", line, describe_shortage(core, {bytes}),
                         describe_holders(core, {bytes})));
  });
}

}  // namespace baton::detail
