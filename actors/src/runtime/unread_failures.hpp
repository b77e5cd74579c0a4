#pragma once

#include <fmt/core.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "actors/src/runtime/log.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// Logs and counts the failures that reach nobody in one node. All of it is thread-safe, and does
/// nothing once the node has shut down. Reporting calls `on_log`, so hold no lock.
class UnreadFailures {
 public:
  /// Names a failure that is held. None is 0.
  using Key = std::uint64_t;

  explicit UnreadFailures(Log& log) noexcept : log_(log) {}

  /// For the failure of `what`, which nobody can read any more.
  void report(std::string_view what, const Error& error) noexcept {
    if (!closed_ && !generation_.inherited()) write(what, error);
  }

  /// For a failure whose asker's node has ended. `closed` and `timed_out` follow from that, or from
  /// an end that is logged by itself, and are left out.
  void report_asker_gone(const Error& error) noexcept {
    if (error.kind() == ErrorKind::timed_out || error.kind() == ErrorKind::closed) return;
    if (error.kind() == ErrorKind::cancelled) return;
    RunningActor* actor = this_thread.actor;
    const auto whose = actor != nullptr ? " to " + in_quotes(actor->name()) : "";
    report("an ask" + whose + " from a process that has ended", error);
  }

  /// For one that its future may yet give. It is reported at shutdown unless it is settled first.
  [[nodiscard]] Key hold(std::string what, Error error) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return 0;
    held_.emplace(++last_key_, Held{std::move(what), std::move(error)});
    return last_key_;
  }

  void settle(Key key, bool was_read) noexcept {
    if (generation_.inherited()) return;
    std::unique_lock lock(mutex_);
    const auto entry = held_.extract(key);
    lock.unlock();
    if (entry && !was_read) write(entry.mapped().what, entry.mapped().error);
  }

  /// Reports all that are held, and those that are alike in one line.
  void close() noexcept {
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

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

 private:
  struct Held {
    std::string what;
    Error error;
  };

  void write(std::string_view what, const Error& error, std::uint64_t times = 1) noexcept {
    count_ += times;
    log_.write(LogLevel::error, fmt::format("nobody read the failure of {}{}: {}", what,
                                            times == 1 ? "" : fmt::format(" ({} times)", times),
                                            printable_lines(error.message())));
  }

  Log& log_;
  Generation generation_;
  std::atomic<std::uint64_t> count_{0};
  std::atomic<bool> closed_{false};
  std::mutex mutex_;
  std::map<Key, Held> held_;
  Key last_key_ = 0;
};

}  // namespace baton::detail
