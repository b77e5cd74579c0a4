#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "actors/src/runtime/timers.hpp"
#include "baton/detail/thread.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// The threads of actors that have their own. Each is joined once it has finished.
class DedicatedThreads {
 public:
  explicit DedicatedThreads(Timers& timers) : timers_(timers) {}

  Result<void> start(UniqueFunction<void()> body) {
    const std::scoped_lock lock(mutex_);
    const auto id = ++last_id_;
    auto thread = start_thread("baton-actor", [this, id, run = std::move(body)]() mutable {
      std::exchange(run, nullptr)();
      timers_.soon([this, id] { join(id); });
    });
    threads_.emplace(id, BATON_TRY(std::move(thread)));
    return {};
  }

  void join_all() {
    std::unique_lock lock(mutex_);
    auto all = std::exchange(threads_, {});
    lock.unlock();
    for (auto& [id, thread] : all) thread.join();
  }

 private:
  void join(std::uint64_t id) {
    std::unique_lock lock(mutex_);
    auto finished = threads_.extract(id);
    lock.unlock();
    if (finished) finished.mapped().join();
  }

  Timers& timers_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::thread> threads_;
  std::uint64_t last_id_ = 0;
};

}  // namespace baton::detail
