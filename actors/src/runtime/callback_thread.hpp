#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "baton/detail/unique_function.hpp"
#include "baton/result.hpp"

namespace baton::detail {

class Runtime;

/// Runs the callbacks of a node's futures, one at a time and in order. A future is completed by
/// whichever thread polls, which must run no user code. A manual node has no thread for them, and
/// runs them as it does its timers. All of it is thread-safe.
class CallbackThread {
 public:
  struct Progress {
    std::uint64_t finished = 0;
    std::uint64_t backlog = 0;  ///< With the one that is running.
  };

  explicit CallbackThread(Runtime& runtime) noexcept : runtime_(runtime) {}

  /// Starts the thread, unless it has been started or closed.
  Result<void> start();
  /// Only after `start`. Once it is closed, the calling thread runs `callback`.
  void post(UniqueFunction<void()> callback);
  /// Waits for those that have been posted, unless one of them is the caller.
  void close();

  [[nodiscard]] Progress progress();
  /// For a shutdown, which must not wait for the callback that has called it.
  void excuse_if_current();

 private:
  void work();
  void run_queued();
  void run(UniqueFunction<void()> callback);

  Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<UniqueFunction<void()>> queue_;
  Progress progress_;
  std::thread thread_;
  bool is_closed_ = false;
  bool is_excused_ = false;
};

}  // namespace baton::detail
