#include "actors/src/wind_down/user_threads.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace baton::detail {

void UserThreads::enrol() {
  const pid_t id = ::gettid();
  const std::scoped_lock lock(mutex_);
  if (threads_.size() >= forget_at_) forget_the_dead();
  last_used = {node_, &threads_[id]};
}

void UserThreads::expect(pid_t thread) {
  const std::scoped_lock lock(mutex_);
  threads_.try_emplace(thread);
}

void UserThreads::withdraw() {
  if (last_used.node == node_) last_used = {};
  const std::scoped_lock lock(mutex_);
  threads_.erase(::gettid());
}

void UserThreads::forget_the_dead() {
  std::erase_if(threads_, [process = ::getpid()](const auto& entry) {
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

}  // namespace baton::detail
