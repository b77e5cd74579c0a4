#include "actors/src/runtime/log.hpp"

namespace baton::detail {

void Log::write(LogLevel level, std::string_view text) noexcept {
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

void Log::close() {
  const std::scoped_lock lock(mutex_);
  sink_ = nullptr;
}

void RefusalLog::add(const Error& error) {
  constexpr std::chrono::seconds kQuietAfterEachKind{1};
  const auto now = clock_.now();
  Deadline& quiet_until = quiet_until_[error.kind()];
  if (now < quiet_until) return;
  quiet_until = now + kQuietAfterEachKind;
  log_.write(LogLevel::warning, error.context("a caller was not let in").message());
}

std::string describe_dropped_lines(std::uint64_t count) {
  return "the log could not keep up, and lines were dropped here: " + std::to_string(count);
}

}  // namespace baton::detail
