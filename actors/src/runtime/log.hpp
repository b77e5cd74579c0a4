#pragma once

#include <deque>
#include <map>
#include <mutex>
#include "actors/src/runtime/timers.hpp"
#include "baton/error.hpp"
#include "baton/options.hpp"

namespace baton::detail {

/// A node's way to `NodeOptions::on_log`. Any thread may write, and so may whatever `on_log` calls
/// or destroys.
class Log {
 public:
  using Sink = decltype(NodeOptions::on_log);

  explicit Log(Sink sink) : sink_(std::move(sink)) {}

  void write(LogLevel level, std::string_view text) noexcept;
  /// Lets go of `on_log`.
  void close();

 private:
  std::recursive_mutex mutex_;
  Sink sink_;
  bool is_writing_ = false;
  std::deque<std::pair<LogLevel, std::string>> nested_lines_;  // Written from inside `on_log`.
};

/// Logs why callers were not let in, so seldom that a stranger cannot flood the log. One thread
/// uses it at a time.
class RefusalLog {
 public:
  RefusalLog(Log& log, const Timers& clock) : log_(log), clock_(clock) {}

  void add(const Error& error);

 private:
  Log& log_;
  const Timers& clock_;
  std::map<ErrorKind, Deadline> quiet_until_;
};

/// The line that stands for lines of the log which there was no room to keep.
std::string describe_dropped_lines(std::uint64_t count);

}  // namespace baton::detail
