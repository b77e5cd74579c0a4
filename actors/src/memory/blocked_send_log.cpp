#include "actors/src/memory/blocked_send_log.hpp"

#include <fmt/core.h>

#include "actors/src/memory/pools.hpp"

namespace baton::detail {
namespace {

/// Attempts are some milliseconds apart, unless the sender has given up.
constexpr std::chrono::seconds kLongestGap{2};

}  // namespace

void BlockedSendLog::note(Pools& pools, Cause cause, FunctionRef<std::string()> subject) {
  Runtime& runtime = pools.runtime();
  const auto now = runtime.timers().now();
  {
    const std::scoped_lock lock(mutex_);
    if (!is_noted_.exchange(true) || now - last_ > kLongestGap) {
      first_ = now;
      is_reported_ = false;
    }
    last_ = now;
    lacking_ = cause.lacking;
    if (now - first_ < Pools::kLongWait || std::exchange(is_reported_, true)) return;
  }
  auto what = fmt::format("{} in pid {} has waited {} s", subject(),
                          runtime.transport().self()->pid(), Pools::kLongWait.count());
  if (cause.lacking.bytes == 0) what = fmt::format("{}: {}", what, cause.text);
  // The caller may hold any lock.
  runtime.timers().soon([&pools, &runtime, line = std::move(what), lacking = cause.lacking] {
    if (lacking.bytes == 0) return runtime.log(LogLevel::warning, line);
    if (!pools.may_report()) return;
    runtime.log(LogLevel::warning, fmt::format("the pool is full: {} for {}", line,
                                               pools.describe_shortage_and_holders(lacking)));
  });
}

std::optional<Allocation> BlockedSendLog::lacking(Deadline now) {
  const std::scoped_lock lock(mutex_);
  if (!is_noted_ || lacking_.bytes == 0 || now - last_ > kLongestGap) return std::nullopt;
  return lacking_;
}

}  // namespace baton::detail
