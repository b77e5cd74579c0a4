#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "baton/detail/function_ref.hpp"
#include "baton/detail/unique_function.hpp"
#include "baton/result.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// The threads on which one actor's plain handlers run side by side. Each is made when it is first
/// needed. Only the actor's own thread may call the members.
class HandlerThreads {
 public:
  /// The whole life of a thread: it has to call `serve` once.
  using Host = UniqueFunction<void(FunctionRef<void()> serve)>;
  /// It gives what to call once the thread is free for another.
  using Work = UniqueFunction<UniqueFunction<void()>()>;

  explicit HandlerThreads(Host host) : shared_(std::make_shared<Shared>(std::move(host))) {}
  HandlerThreads(const HandlerThreads&) = delete;
  HandlerThreads& operator=(const HandlerThreads&) = delete;
  ~HandlerThreads() { close(Timeout::never()); }

  /// Makes sure that a thread is free for the next `run`. `exhausted` if the system has none.
  Result<void> reserve();
  void run(Work work);

  /// Ends the threads, once they have finished their work. Those that are still at it after `limit`
  /// are left to themselves, and counted.
  std::size_t close(Timeout limit);

 private:
  struct Shared {
    explicit Shared(Host given) : host(std::move(given)) {}
    void serve();

    Host host;
    std::mutex mutex;
    std::condition_variable has_work;
    std::condition_variable has_finished;
    std::deque<Work> queue;
    std::size_t unfinished = 0;
    bool is_closed = false;
  };

  std::shared_ptr<Shared> shared_;
  std::vector<std::thread> threads_;
};

}  // namespace baton::detail
