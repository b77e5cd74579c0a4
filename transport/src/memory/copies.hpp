#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "baton/detail/tracing.hpp"

namespace baton::detail {

enum class CopyReason : std::uint8_t {
  requested,  ///< By `copy_of`, `clone` and the like.
  foreign,    ///< To send memory that is in no pool.
  snapshot,   ///< Of a Python array.
  staged,     ///< Through host memory, for a GPU that two processes cannot share.
  network,    ///< From another host.
};

/// The tensor bytes that one node has copied, and why.
class Copies {
 public:
  static constexpr std::array<std::string_view, 5> kReasons{"requested", "foreign", "snapshot",
                                                            "staged", "network"};

  struct Total {
    std::atomic<std::uint64_t> count{0};
    std::atomic<std::uint64_t> bytes{0};
  };

  void add(CopyReason reason, std::uint64_t bytes) noexcept {
    Total& total = totals_[static_cast<std::size_t>(reason)];
    ++total.count;
    total.bytes += bytes;
    if (tracing::is_recording()) [[unlikely]] {
      tracing::copy_hook.load()(kReasons[static_cast<std::size_t>(reason)], bytes);
    }
  }

  /// In the order of `kReasons`.
  [[nodiscard]] const auto& totals() const noexcept { return totals_; }

  [[nodiscard]] std::uint64_t bytes() const noexcept {
    std::uint64_t sum = 0;
    for (const Total& total : totals_) sum += total.bytes;
    return sum;
  }

 private:
  std::array<Total, kReasons.size()> totals_;
};

}  // namespace baton::detail
