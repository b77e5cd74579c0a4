#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>

namespace baton::detail {

/// How long the calls of one method took.
struct Durations {
  /// Each doubling has eight buckets, so the middle of a bucket is within 7% of all that is in it.
  static constexpr std::uint32_t kSteps = 8;
  static constexpr std::uint32_t kBuckets = 61 * kSteps;

  static constexpr std::uint32_t bucket_of(std::uint64_t nanoseconds) noexcept {
    const auto shift = std::max(static_cast<std::uint32_t>(std::bit_width(nanoseconds)), 4U) - 4;
    return (shift * kSteps) + static_cast<std::uint32_t>(nanoseconds >> shift);
  }
  static constexpr std::uint64_t middle_of(std::uint32_t bucket) noexcept {
    const std::uint32_t shift = std::max(bucket / kSteps, 1U) - 1;
    return ((2 * std::uint64_t{bucket - (shift * kSteps)} + 1) << shift) / 2;
  }

  std::uint64_t calls = 0;
  std::uint64_t nanoseconds = 0;                   ///< Of all of them together.
  std::map<std::uint32_t, std::uint64_t> buckets;  ///< The calls in each.

  friend bool operator==(const Durations&, const Durations&) = default;
};

/// Those of one actor's methods, for as long as it has been watched. Thread-safe.
class MethodTimes {
 public:
  using ByMethod = std::map<std::string_view, Durations>;

  /// `method` must last as long as the process.
  void add(std::string_view method, std::chrono::nanoseconds duration) {
    const auto length = static_cast<std::uint64_t>(duration.count());
    const std::scoped_lock lock(mutex_);
    Durations& durations = methods_[method];
    ++durations.calls;
    durations.nanoseconds += length;
    ++durations.buckets[Durations::bucket_of(length)];
  }

  [[nodiscard]] ByMethod read() {
    const std::scoped_lock lock(mutex_);
    return methods_;
  }

 private:
  std::mutex mutex_;
  ByMethod methods_;
};

}  // namespace baton::detail
