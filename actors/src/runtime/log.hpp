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

  void write(LogLevel level, std::string_view text) noexcept {
    const std::scoped_lock lock(mutex_);
    if (!sink_) return;
    if (std::exchange(is_writing_, true)) {
      nested_lines_.emplace_back(level, text);
      return;
    }
    const auto pass_on = [&](LogLevel its_level, std::string_view line) {
      try {
        sink_(its_level, line);
      } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
      }
    };
    pass_on(level, text);
    for (; !nested_lines_.empty(); nested_lines_.pop_front()) {
      pass_on(nested_lines_.front().first, nested_lines_.front().second);
    }
    is_writing_ = false;
  }

  /// Lets go of `on_log`.
  void close() {
    const std::scoped_lock lock(mutex_);
    sink_ = nullptr;
  }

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

  void add(const Error& error) {
    constexpr std::chrono::seconds kQuietAfterEachKind{1};
    const auto now = clock_.now();
    Deadline& quiet_until = quiet_until_[error.kind()];
    if (now < quiet_until) return;
    quiet_until = now + kQuietAfterEachKind;
    log_.write(LogLevel::warning, error.context("a caller was not let in").message());
  }

 private:
  Log& log_;
  const Timers& clock_;
  std::map<ErrorKind, Deadline> quiet_until_;
};

/// The line that stands for lines of the log which there was no room to keep.
inline std::string describe_dropped_lines(std::uint64_t count) {
  return "the log could not keep up, and lines were dropped here: " + std::to_string(count);
}

}  // namespace baton::detail
