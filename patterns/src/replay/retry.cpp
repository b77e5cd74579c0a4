#include "patterns/src/replay/retry.hpp"

#include <chrono>

#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {
namespace {

/// For word that a table has ended for good. Until that comes, it is also the pause between tries.
constexpr std::chrono::milliseconds kTimeToHearOfTheEnd{5};

}  // namespace

Error replay_is_closed() { return {ErrorKind::closed, "the replay has been closed"}; }

bool is_lost_to_a_restart(const AnyRef& table, const Error& failure, bool is_reply) {
  if (!is_reply || failure.kind() != ErrorKind::closed ||
      failure.message().ends_with(replay_is_closed().message())) {
    return false;
  }
  const auto end = table.join(kTimeToHearOfTheEnd);
  return end.is_err() && end.error().kind() == ErrorKind::timed_out;
}

Value keep_for_a_retry(Value& records) {
  // Both steps fail only for what is past a message's limits, and so is never sent.
  static_cast<void>(nesting::walk(records, [](const nesting::Part& part) -> Result<void> {
    nesting::freeze(part.value);
    return {};
  }));
  return records.to<Value>().unwrap_or({});
}

}  // namespace baton::detail::replay
