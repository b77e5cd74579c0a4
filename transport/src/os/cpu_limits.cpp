#include "transport/src/os/cpu_limits.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <optional>
#include <thread>
#include <utility>

#include "transport/src/os/cgroup.hpp"

namespace baton::detail {
namespace {

/// The kernel's usual period, in which a quota runs out at most once.
constexpr std::chrono::milliseconds kBetweenThrottleReadings{100};
constexpr std::chrono::seconds kScarceAfterThrottling{2};

std::uint32_t cores_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // Linux has at most 8,192 cores.
  if (::sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    return std::max(std::thread::hardware_concurrency(), 1U);
  }
  return static_cast<std::uint32_t>(CPU_COUNT_S(sizeof(mask), mask.data()));
}

/// In cores. Where there is none, version 2 says "max" and version 1 says -1.
std::optional<double> cpu_quota_of(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

CpuLimits::CpuLimits(const std::string& root) : cores_(cores_in_affinity_mask()) {
  for (auto& folder : cgroup_folders("cpu", root)) {
    const auto quota = cpu_quota_of(folder);
    if (!quota) continue;
    cores_ = static_cast<std::uint32_t>(std::min<double>(cores_, std::ceil(*quota)));
    is_quota_small_ |= *quota <= 1;
    folders_with_quota_.push_back(std::move(folder));
  }
  throttled_periods_ = count_throttled_periods();
}

bool CpuLimits::is_quota_scarce(TimePoint now) {
  if (is_quota_small_ || folders_with_quota_.empty()) return is_quota_small_;
  auto due = next_reading_.load();
  if (now >= due && next_reading_.compare_exchange_strong(due, now + kBetweenThrottleReadings)) {
    if (const auto periods = count_throttled_periods(); periods > throttled_periods_) {
      throttled_periods_ = periods;
      scarce_until_ = now + kScarceAfterThrottling;
    }
  }
  return now < scarce_until_.load();
}

std::uint64_t CpuLimits::count_throttled_periods() const {
  std::uint64_t periods = 0;
  for (const auto& folder : folders_with_quota_) {
    std::ifstream statistics(folder + "/cpu.stat");
    std::string name;
    for (std::uint64_t count = 0; statistics >> name >> count;) {
      if (name == "nr_throttled") periods += count;
    }
  }
  return periods;
}

}  // namespace baton::detail
