#include "actors/src/runtime/unread_failures.hpp"

#include <fmt/core.h>

#include "actors/src/runtime/this_thread.hpp"

namespace baton::detail {

void UnreadFailures::report(std::string_view what, const Error& error) noexcept {
  if (!closed_ && !generation_.inherited()) write(what, error);
}

void UnreadFailures::report_asker_gone(const Error& error) noexcept {
  if (error.kind() == ErrorKind::timed_out || error.kind() == ErrorKind::closed) return;
  RunningActor* actor = this_thread.actor;
  const auto whose = actor != nullptr ? " to " + in_quotes(actor->name()) : "";
  report("an ask" + whose + " from a process that has ended", error);
}

UnreadFailures::Key UnreadFailures::hold(std::string what, Error error) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return 0;
  held_.emplace(++last_key_, Held{std::move(what), std::move(error)});
  return last_key_;
}

void UnreadFailures::settle(Key key, bool was_read) noexcept {
  if (generation_.inherited()) return;
  std::unique_lock lock(mutex_);
  const auto entry = held_.extract(key);
  lock.unlock();
  if (entry && !was_read) write(entry.mapped().what, entry.mapped().error);
}

void UnreadFailures::close() noexcept {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto held = std::exchange(held_, {});
  lock.unlock();
  // An actor's end fails all of its asks alike.
  std::map<std::pair<std::string_view, std::string_view>, std::uint64_t> alike;
  for (const auto& [key, failure] : held) ++alike[{failure.what, failure.error.message()}];
  for (const auto& [key, failure] : held) {
    const auto times = std::exchange(alike[{failure.what, failure.error.message()}], 0);
    if (times != 0) write(failure.what, failure.error, times);
  }
}

void UnreadFailures::write(std::string_view what, const Error& error,
                           std::uint64_t times) noexcept {
  count_ += times;
  log_.write(LogLevel::error, fmt::format("nobody read the failure of {}{}: {}", what,
                                          times == 1 ? "" : fmt::format(" ({} times)", times),
                                          printable_lines(error.message())));
}

}  // namespace baton::detail
