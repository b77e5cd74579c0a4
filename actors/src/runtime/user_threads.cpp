#include "actors/src/runtime/user_threads.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <string>

#include "baton/detail/thread.hpp"

namespace baton::detail {

void UserThreads::enrol() {
  const pid_t id = ::gettid();
  const std::scoped_lock lock(mutex_);
  if (threads_.size() >= forget_at_) forget_the_dead();
  withdrawn_.erase(id);
  last_used = {node_, &threads_[id]};
}

void UserThreads::expect(pid_t thread) {
  const std::scoped_lock lock(mutex_);
  if (!withdrawn_.contains(thread)) threads_.try_emplace(thread);
}

void UserThreads::withdraw() {
  if (last_used.node == node_) last_used = {};
  const std::scoped_lock lock(mutex_);
  threads_.erase(::gettid());
  withdrawn_.insert(::gettid());
}

void UserThreads::forget_the_dead() {
  deaths_ += std::erase_if(threads_, [process = ::getpid()](const auto& entry) {
    return ::tgkill(process, entry.first, 0) != 0 && errno == ESRCH;
  });
  forget_at_ = (2 * threads_.size()) + 16;
}

bool UserThreads::is_any_awake(bool recheck) {
  const std::scoped_lock lock(mutex_);
  forget_the_dead();
  bool any = false;
  for (auto& [id, state] : threads_) {
    if (recheck) state.ask_to_recheck();
    any |= !state.is_asleep() || !state.has_rechecked();
  }
  return any;
}

UserThreads::Count UserThreads::count() {
  const std::scoped_lock lock(mutex_);
  Count count;
  for (const auto& [id, state] : threads_) ++(state.is_asleep() ? count.asleep : count.awake);
  return count;
}

bool UserThreads::has_started_any() {
  const std::scoped_lock lock(mutex_);
  forget_the_dead();
  return threads_.size() > threads_.count(::getpid());
}

bool UserThreads::has_unknown() {
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
       !error && task != end; task.increment(error)) {
    const pid_t id = std::stoi(task->path().filename().string());
    if (id == ::getpid() || is_library_thread(id)) continue;
    const std::scoped_lock lock(mutex_);
    if (!threads_.contains(id) && !withdrawn_.contains(id)) return true;
  }
  return false;
}

}  // namespace baton::detail
