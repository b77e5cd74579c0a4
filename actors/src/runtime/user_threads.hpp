#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "actors/src/runtime/wait_state.hpp"
#include "baton/detail/thread.hpp"

namespace baton::detail {

/// The program's own threads that have sent or received on a node. One that is alive and awake may
/// do so again, and so end a handler's wait.
class UserThreads {
 public:
  /// `node` is the id of that node.
  explicit UserThreads(std::uint64_t node) noexcept : node_(node) {}

  /// For a thread that runs no actor, at each send and receive.
  void note_call() {
    if (last_used.node != node_) [[unlikely]] {
      enrol();
    }
  }
  /// The calling thread's, or null if it has made no call.
  [[nodiscard]] WaitState* wait_state() const noexcept {
    return last_used.node == node_ ? last_used.state : nullptr;
  }
  /// For a thread that is known to be the program's, and may have yet to make its first call.
  void expect(pid_t thread) {
    const std::scoped_lock lock(mutex_);
    if (!withdrawn_.contains(thread)) threads_.try_emplace(thread);
  }

  /// The calling thread does nothing more until its next call.
  void withdraw() {
    if (last_used.node == node_) last_used = {};
    const std::scoped_lock lock(mutex_);
    threads_.erase(::gettid());
    withdrawn_.insert(::gettid());
  }

  /// With `recheck`, a sleeper counts as awake until it has looked again.
  [[nodiscard]] bool is_any_awake(bool recheck) {
    const std::scoped_lock lock(mutex_);
    forget_the_dead();
    bool any = false;
    for (auto& [id, state] : threads_) {
      if (recheck) state.ask_to_recheck();
      any |= !state.is_asleep() || !state.has_rechecked();
    }
    return any;
  }

  struct Count {
    std::size_t awake = 0;
    std::size_t asleep = 0;
  };
  /// Those that were alive at the last `is_any_awake`.
  [[nodiscard]] Count count() {
    const std::scoped_lock lock(mutex_);
    Count count;
    for (const auto& [id, state] : threads_) ++(state.is_asleep() ? count.asleep : count.awake);
    return count;
  }

  /// How many have been found dead. Each may have left its work to a thread that is not known yet.
  [[nodiscard]] std::uint32_t deaths() const noexcept {
    return static_cast<std::uint32_t>(deaths_);
  }
  /// Whether any is alive, but for the process's first.
  [[nodiscard]] bool has_started_any() {
    const std::scoped_lock lock(mutex_);
    forget_the_dead();
    return threads_.size() > threads_.count(::getpid());
  }

  /// Whether the process has a thread that is not its first, nor Baton's, and has made no call.
  [[nodiscard]] bool has_unknown() {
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

 private:
  struct LastUsed {
    std::uint64_t node;
    WaitState* state;
  };

  void enrol() {
    const pid_t id = ::gettid();
    const std::scoped_lock lock(mutex_);
    if (threads_.size() >= forget_at_) forget_the_dead();
    withdrawn_.erase(id);
    last_used = {node_, &threads_[id]};
  }

  /// Needs the lock.
  void forget_the_dead() {
    deaths_ += std::erase_if(threads_, [process = ::getpid()](const auto& entry) {
      return ::tgkill(process, entry.first, 0) != 0 && errno == ESRCH;
    });
    forget_at_ = (2 * threads_.size()) + 16;
  }

  static inline constinit thread_local LastUsed last_used{};

  std::uint64_t node_;
  std::mutex mutex_;
  std::map<pid_t, WaitState> threads_;
  std::set<pid_t> withdrawn_;
  std::size_t forget_at_ = 0;
  std::atomic<std::size_t> deaths_{0};
};

}  // namespace baton::detail
