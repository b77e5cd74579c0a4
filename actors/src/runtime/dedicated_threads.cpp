#include "actors/src/runtime/dedicated_threads.hpp"

#include "baton/detail/thread.hpp"

namespace baton::detail {

Result<void> DedicatedThreads::start(UniqueFunction<void()> body) {
  const std::scoped_lock lock(mutex_);
  const auto id = ++last_id_;
  auto thread = start_thread("baton-actor", [this, id, run = std::move(body)]() mutable {
    std::exchange(run, nullptr)();
    timers_.soon([this, id] { join(id); });
  });
  threads_.emplace(id, BATON_TRY(std::move(thread)));
  return {};
}

void DedicatedThreads::join(std::uint64_t id) {
  std::unique_lock lock(mutex_);
  auto finished = threads_.extract(id);
  lock.unlock();
  if (finished) finished.mapped().join();
}

void DedicatedThreads::join_all() {
  std::unique_lock lock(mutex_);
  auto all = std::exchange(threads_, {});
  lock.unlock();
  for (auto& [id, thread] : all) thread.join();
}

}  // namespace baton::detail
