#include "actors/src/actor/handler_threads.hpp"

#include <utility>

#include "baton/detail/thread.hpp"

namespace baton::detail {

Result<void> HandlerThreads::reserve() {
  std::unique_lock lock(shared_->mutex);
  if (shared_->unfinished < threads_.size()) return {};
  lock.unlock();
  threads_.push_back(BATON_TRY(start_thread("baton-handler", [shared = shared_] {
    restore_signal_mask();  // What a handler starts inherits it.
    shared->host([&] { shared->serve(); });
  })));
  return {};
}

void HandlerThreads::run(Work work) {
  std::unique_lock lock(shared_->mutex);
  shared_->queue.push_back(std::move(work));
  ++shared_->unfinished;
  lock.unlock();
  shared_->has_work.notify_one();
}

void HandlerThreads::Shared::serve() {
  std::unique_lock lock(mutex);
  while (true) {
    has_work.wait(lock, [&] { return is_closed || !queue.empty(); });
    if (queue.empty()) return;
    auto work = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    auto afterwards = std::exchange(work, nullptr)();
    lock.lock();
    --unfinished;
    lock.unlock();
    has_finished.notify_one();
    std::exchange(afterwards, nullptr)();
    lock.lock();
  }
}

std::size_t HandlerThreads::close(Timeout limit) {
  if (threads_.empty()) return 0;
  std::unique_lock lock(shared_->mutex);
  shared_->is_closed = true;
  shared_->has_work.notify_all();
  const auto is_idle = [&] { return shared_->unfinished == 0; };
  if (limit.is_never()) {
    shared_->has_finished.wait(lock, is_idle);
  } else {
    shared_->has_finished.wait_for(lock, limit.length(), is_idle);
  }
  const std::size_t left = shared_->unfinished;
  lock.unlock();
  for (auto& thread : std::exchange(threads_, {})) left == 0 ? thread.join() : thread.detach();
  return left;
}

}  // namespace baton::detail
