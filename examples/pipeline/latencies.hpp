#pragma once

#include <algorithm>
#include <baton/message.hpp>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

/// Any number of durations in fixed space, each to within about 2%.
struct Latencies {
  static constexpr double kBucketsPerDoubling = 32;

  void add(std::chrono::nanoseconds latency) {
    const auto nanoseconds = static_cast<double>(std::max<std::int64_t>(latency.count(), 1));
    ++buckets[static_cast<std::size_t>(std::log2(nanoseconds) * kBucketsPerDoubling)];
  }

  /// The latency that `share` of them do not exceed.
  double microseconds(double share) const {
    double left = share * std::accumulate(buckets.begin(), buckets.end(), 0.0);
    const auto bucket =
        std::ranges::find_if(buckets, [&](double count) { return (left -= count) <= 0; });
    return std::exp2(static_cast<double>(bucket - buckets.begin() + 1) / kBucketsPerDoubling) /
           1000;
  }

  std::vector<double> buckets = std::vector<double>(2048);
};
BATON_MESSAGE(Latencies, buckets)
