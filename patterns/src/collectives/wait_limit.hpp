#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string_view>

#include "baton/node.hpp"
#include "baton/oneshot.hpp"

namespace baton::detail::collectives {

/// Asked now and then during a wait. Once it says yes, the wait ends.
using Interruption = std::function<bool()>;

/// How long one call may still wait.
class WaitLimit {
 public:
  /// The longest between two looks at the interruption.
  static constexpr std::chrono::milliseconds kSlice{100};

  WaitLimit(Timeout timeout, Interruption is_interrupted)
      : length_(timeout.length()),
        deadline_(Clock::now() + length_),
        is_interrupted_(std::move(is_interrupted)) {}

  /// The same, but also interrupted by what `check` fails with.
  [[nodiscard]] WaitLimit watching(std::function<Result<void>()> check) const {
    WaitLimit copy = *this;
    copy.check_ = std::move(check);
    return copy;
  }

  [[nodiscard]] std::chrono::nanoseconds left() const {
    return std::max<std::chrono::nanoseconds>(deadline_ - Clock::now(), {});
  }

  [[nodiscard]] bool has_expired() const { return Clock::now() >= deadline_; }

  /// `closed` once the call has been interrupted.
  [[nodiscard]] Result<void> check_interruption() const {
    if (is_interrupted_ && is_interrupted_())
      return Error(ErrorKind::closed, "it has left the group");
    return check_ ? check_() : Result<void>();
  }

  [[nodiscard]] Error timed_out(std::string_view awaited) const {
    return {ErrorKind::timed_out,
            fmt::format("timed out after {:g} s, waiting for {}",
                        std::chrono::duration<double>(length_).count(), awaited)};
  }

  /// Sleeps between two looks at what no event announces, longer each time. Fails if the call is
  /// interrupted, its actor is killed or `node` shuts down.
  Result<void> pause(const Node& node) {
    constexpr std::chrono::nanoseconds kLongest = std::chrono::milliseconds(16);
    auto silence = BATON_TRY(node.oneshot<bool>());
    const auto heard = silence.receiver.recv(std::min(pause_, left()));
    if (heard.error().kind() != ErrorKind::timed_out) return heard.error();
    pause_ = std::min(pause_ + (pause_ / 4), kLongest);
    return check_interruption();
  }

 private:
  std::chrono::nanoseconds length_;
  Deadline deadline_;
  Interruption is_interrupted_;
  std::function<Result<void>()> check_;
  std::chrono::nanoseconds pause_ = std::chrono::microseconds(250);
};

}  // namespace baton::detail::collectives
