#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "actors/src/runtime/log.hpp"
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
  void report(std::string_view what, const Error& error) noexcept;
  /// For a failure whose asker's node has ended. `closed` and `timed_out` follow from that, or from
  /// an end that is logged by itself, and are left out.
  void report_asker_gone(const Error& error) noexcept;

  /// For one that its future may yet give. It is reported at shutdown unless it is settled first.
  [[nodiscard]] Key hold(std::string what, Error error);
  void settle(Key key, bool was_read) noexcept;

  /// Reports all that are held, and those that are alike in one line.
  void close() noexcept;

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

 private:
  struct Held {
    std::string what;
    Error error;
  };

  void write(std::string_view what, const Error& error, std::uint64_t times = 1) noexcept;

  Log& log_;
  Generation generation_;
  std::atomic<std::uint64_t> count_{0};
  std::atomic<bool> closed_{false};
  std::mutex mutex_;
  std::map<Key, Held> held_;
  Key last_key_ = 0;
};

}  // namespace baton::detail
