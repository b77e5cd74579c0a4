#include "patterns/src/collectives/wait_limit.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/oneshot.hpp"

namespace baton::detail::collectives {

std::chrono::nanoseconds WaitLimit::left() const {
  return std::max<std::chrono::nanoseconds>(deadline_ - Clock::now(), {});
}

Result<void> WaitLimit::check_interruption() const {
  if (is_interrupted_ && is_interrupted_())
    return Error(ErrorKind::closed, "it has left the group");
  return check_ ? check_() : Result<void>();
}

Error WaitLimit::timed_out(std::string_view awaited) const {
  return {ErrorKind::timed_out,
          fmt::format("timed out after {:g} s, waiting for {}",
                      std::chrono::duration<double>(length_).count(), awaited)};
}

Result<void> WaitLimit::pause(const Node& node) {
  constexpr std::chrono::nanoseconds kLongest = std::chrono::milliseconds(16);
  auto silence = BATON_TRY(node.oneshot<bool>());
  const auto heard = silence.receiver.recv(std::min(pause_, left()));
  if (heard.error().kind() != ErrorKind::timed_out) return heard.error();
  pause_ = std::min(pause_ + (pause_ / 4), kLongest);
  return check_interruption();
}

}  // namespace baton::detail::collectives
