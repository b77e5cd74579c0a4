#pragma once

#include <deque>
#include "baton/time.hpp"

namespace baton::detail {

/// Allows so many restarts in any period of one length.
class RestartBudget {
 public:
  RestartBudget(std::uint32_t most, Timeout period) noexcept : most_(most), period_(period) {}

  /// False, having spent nothing, if there have been that many in the period before `now`.
  [[nodiscard]] bool try_spend(Deadline now) {
    while (!times_.empty() && now - times_.front() >= period_.length()) times_.pop_front();
    if (times_.size() >= most_) return false;
    times_.push_back(now);
    return true;
  }

 private:
  std::uint32_t most_;
  Timeout period_;
  std::deque<Deadline> times_;
};

}  // namespace baton::detail
