#include "python/src/log.hpp"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/blocked_signals.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

/// Lines past this, which come while Python cannot take them, are only counted.
constexpr std::size_t kMaxQueuedBytes = std::size_t{64} << 20U;

struct Lines {
  std::mutex mutex;
  std::condition_variable flushed;
  std::vector<std::pair<LogLevel, std::string>> queued;
  std::size_t queued_bytes = 0;
  std::size_t dropped = 0;
  bool has_thread = false;
};

/// Never destroyed, for a thread may be using it when the process ends.
Lines*& lines() {
  static Lines* current = std::make_unique<Lines>().release();
  return current;
}

void write(const std::vector<std::pair<LogLevel, std::string>>& batch) {
  const WithGil gil;
  for (const auto& line : batch) {
    try {
      const nb::object log = from_python("baton._node", "log");
      or_park([&] { log(static_cast<int>(line.first), to_str(line.second)); });
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("Baton's log");
    }
  }
}

void pass_on(Lines& pending) {
  std::unique_lock lock(pending.mutex);
  while (!pending.queued.empty()) {
    auto batch = std::exchange(pending.queued, {});
    pending.queued_bytes = 0;
    if (const auto dropped = std::exchange(pending.dropped, 0)) {
      batch.emplace_back(LogLevel::error, detail::describe_dropped_lines(dropped));
    }
    lock.unlock();
    write(batch);
    lock.lock();
  }
  pending.has_thread = false;
  pending.flushed.notify_all();
}

}  // namespace

void queue_log_line(LogLevel level, std::string_view text) {
  Lines& pending = *lines();
  const std::scoped_lock lock(pending.mutex);
  if (pending.queued_bytes < kMaxQueuedBytes) {
    pending.queued.emplace_back(level, text);
    pending.queued_bytes += sizeof(pending.queued.back()) + text.size();
  } else {
    ++pending.dropped;
  }
  if (pending.has_thread) return;
  const detail::BlockedSignals blocked;
  std::thread([&pending] { pass_on(pending); }).detach();
  pending.has_thread = true;
}

void flush_log() {
  Lines& pending = *lines();
  std::unique_lock lock(pending.mutex);
  pending.flushed.wait(lock, [&] { return !pending.has_thread; });
  if (pending.queued.empty()) return;
  pending.has_thread = true;  // None could be started.
  lock.unlock();
  pass_on(pending);
}

void forget_log() { lines() = std::make_unique<Lines>().release(); }

}  // namespace baton::python
