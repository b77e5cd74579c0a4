#include "actors/src/runtime/refusal_log.hpp"

#include "actors/src/node/core.hpp"

namespace baton::detail {

void RefusalLog::add(const Error& error) {
  constexpr std::chrono::seconds kQuietAfterEachKind{1};
  const auto now = core_.timers().now();
  Deadline& quiet_until = quiet_until_[error.kind()];
  if (now < quiet_until) return;
  quiet_until = now + kQuietAfterEachKind;
  core_.log(LogLevel::warning, error.context("a caller was not let in").message());
}

}  // namespace baton::detail
