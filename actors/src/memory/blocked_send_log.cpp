#include "actors/src/memory/blocked_send_log.hpp"

#include <fmt/core.h>

#include "actors/src/node/core.hpp"
#include "actors/src/memory/pools.hpp"

namespace baton::detail {
namespace {

/// Attempts are some milliseconds apart, unless the sender has given up.
constexpr std::chrono::seconds kLongestGap{2};

}  // namespace

void BlockedSendLog::note(Core& core, Cause cause, FunctionRef<std::string()> subject) {
  const auto now = core.timers().now();
  {
    const std::scoped_lock lock(mutex_);
    if (!is_noted_.exchange(true) || now - last_ > kLongestGap) {
      first_ = now;
      is_reported_ = false;
    }
    last_ = now;
    lacking_ = cause.lacking;
    if (now - first_ < Hangs::kLongForMemory || std::exchange(is_reported_, true)) return;
  }
  auto what = fmt::format("{} in pid {} has waited {} s", subject(), core.transport().self()->pid(),
                          Hangs::kLongForMemory.count());
  if (cause.lacking.bytes == 0) what = fmt::format("{}: {}", what, cause.text);
  // The caller may hold any lock.
  core.timers().soon([&core, line = std::move(what), lacking = cause.lacking] {
    if (lacking.bytes == 0) return core.log(LogLevel::warning, line);
    if (!core.hangs().may_report_pool()) return;
    core.log(LogLevel::warning,
             fmt::format("the pool is full: {} for {}: {}", line, describe_shortage(core, lacking),
                         describe_holders(core, lacking)));
  });
}

std::optional<Allocation> BlockedSendLog::lacking(Deadline now) {
  const std::scoped_lock lock(mutex_);
  if (!is_noted_ || lacking_.bytes == 0 || now - last_ > kLongestGap) return std::nullopt;
  return lacking_;
}

}  // namespace baton::detail
