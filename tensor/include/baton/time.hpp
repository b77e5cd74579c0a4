#pragma once

#include <chrono>

namespace baton {

/// A length of time to wait: any `std::chrono::duration` converts to it. Zero or less does not
/// wait, and a century or more waits for good.
class Timeout {
 public:
  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> length) noexcept
      : length_(clamp(std::chrono::duration<double, std::nano>(length).count())) {}

  static constexpr Timeout never() noexcept { return kCentury; }

  [[nodiscard]] constexpr bool is_never() const noexcept { return length_ == kCentury; }
  [[nodiscard]] constexpr std::chrono::nanoseconds length() const noexcept { return length_; }

 private:
  static constexpr std::chrono::nanoseconds kCentury = std::chrono::years(100);

  static constexpr std::chrono::nanoseconds clamp(double nanoseconds) noexcept {
    if (nanoseconds >= static_cast<double>(kCentury.count())) return kCentury;
    return std::chrono::nanoseconds(nanoseconds > 0 ? static_cast<long>(nanoseconds) : 0);
  }

  std::chrono::nanoseconds length_;
};

namespace detail {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Deadline kNever = Deadline::max();

}  // namespace detail
}  // namespace baton
