#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace baton::detail {

/// How much processor time this process may have: the calling thread's affinity mask, and the CPU
/// quotas of its cgroups, as they are when this is made. Any thread may use it.
class CpuLimits {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  /// `root` goes before the paths of /proc and /sys.
  explicit CpuLimits(const std::string& root = "");

  /// How many cores the process can keep busy. A fraction of a core counts as one.
  [[nodiscard]] std::uint32_t cores() const noexcept { return cores_; }

  /// Whether time spent spinning is taken from work: a quota gives one core or less, or has run out
  /// in the last two seconds. Under a larger quota it reads a file, at most ten times a second.
  [[nodiscard]] bool is_quota_scarce(TimePoint now);

 private:
  [[nodiscard]] std::uint64_t count_throttled_periods() const;

  std::uint32_t cores_;
  bool is_quota_small_ = false;
  std::vector<std::string> folders_with_quota_;

  std::atomic<std::uint64_t> throttled_periods_{0};
  std::atomic<TimePoint> next_reading_{TimePoint()};
  std::atomic<TimePoint> scarce_until_{TimePoint()};
};

}  // namespace baton::detail
