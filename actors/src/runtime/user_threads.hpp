#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>

#include "actors/src/runtime/wait_state.hpp"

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
  void expect(pid_t thread);
  /// The calling thread does nothing more until its next call.
  void withdraw();

  /// With `recheck`, a sleeper counts as awake until it has looked again.
  [[nodiscard]] bool is_any_awake(bool recheck);

  struct Count {
    std::size_t awake = 0;
    std::size_t asleep = 0;
  };
  /// Those that were alive at the last `is_any_awake`.
  [[nodiscard]] Count count();
  /// How many have been found dead. Each may have left its work to a thread that is not known yet.
  [[nodiscard]] std::uint32_t deaths() const noexcept {
    return static_cast<std::uint32_t>(deaths_);
  }
  /// Whether any is alive, but for the process's first.
  [[nodiscard]] bool has_started_any();
  /// Whether the process has a thread that is not its first, nor Baton's, and has made no call.
  [[nodiscard]] bool has_unknown();

 private:
  struct LastUsed {
    std::uint64_t node;
    WaitState* state;
  };

  void enrol();
  /// Needs the lock.
  void forget_the_dead();

  static inline constinit thread_local LastUsed last_used{};

  std::uint64_t node_;
  std::mutex mutex_;
  std::map<pid_t, WaitState> threads_;
  std::set<pid_t> withdrawn_;
  std::size_t forget_at_ = 0;
  std::atomic<std::size_t> deaths_{0};
};

}  // namespace baton::detail
