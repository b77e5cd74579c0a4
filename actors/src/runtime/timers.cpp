#include "actors/src/runtime/timers.hpp"

#include <sys/stat.h>

namespace baton::detail {
namespace {

std::uint64_t time_namespace() {
  struct stat file{};
  if (::stat("/proc/self/ns/time", &file) == 0) return file.st_ino;
  const bool kernel_has_none = ::stat("/proc/self/ns", &file) == 0;
  return kernel_has_none ? 1 : 0;
}

}  // namespace

Timers::Timers(const Epoll& epoll, bool manual)
    : epoll_(epoll), manual_(manual), clock_id_(manual ? 0 : time_namespace()) {}

Timers::Key Timers::at(Deadline time, UniqueFunction<void()> call) {
  const std::scoped_lock lock(mutex_);
  const Key key(time, ++count_);
  if (closed_) return key;
  calls_.emplace(key, std::move(call));
  if (time < asleep_until_) {
    asleep_until_ = time;
    epoll_.wake();
  }
  return key;
}

void Timers::cancel(Key key) {
  Calls::node_type cancelled;  // Destroyed unlocked, like every call.
  const std::scoped_lock lock(mutex_);
  cancelled = calls_.extract(key);
}

bool Timers::fire() {
  const auto time = now();
  for (bool fired = false;; fired = true) {
    std::unique_lock lock(mutex_);
    if (calls_.empty() || calls_.begin()->first.first > time) return fired;
    const auto due = calls_.extract(calls_.begin());
    lock.unlock();
    due.mapped()();
  }
}

Deadline Timers::next() {
  const std::scoped_lock lock(mutex_);
  return asleep_until_ = calls_.empty() ? kNever : calls_.begin()->first.first;
}

void Timers::close() {
  Calls dropped;
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  dropped.swap(calls_);
}

}  // namespace baton::detail
