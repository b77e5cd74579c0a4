#include "actors/src/runtime/callback_thread.hpp"

#include <exception>
#include <string>

#include "actors/src/runtime/runtime.hpp"
#include "baton/detail/thread.hpp"

namespace baton::detail {

Result<void> CallbackThread::start() {
  const std::scoped_lock lock(mutex_);
  if (is_closed_ || thread_.joinable() || runtime_.scheduler().is_manual()) return {};
  // It holds the runtime, in case a callback destroys the node.
  thread_ = BATON_TRY(
      start_thread("baton-callback", [this, keep = runtime_.shared_from_this()] { work(); }));
  return {};
}

void CallbackThread::post(UniqueFunction<void()> callback) {
  std::unique_lock lock(mutex_);
  if (is_closed_) {
    lock.unlock();
    return run(std::move(callback));
  }
  queue_.push_back(std::move(callback));
  ++progress_.backlog;
  changed_.notify_one();
  if (runtime_.scheduler().is_manual()) runtime_.timers().soon([this] { run_queued(); });
}

void CallbackThread::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  auto thread = std::move(thread_);
  changed_.notify_one();
  lock.unlock();
  if (!thread.joinable()) return run_queued();
  thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

CallbackThread::Progress CallbackThread::progress() {
  const std::scoped_lock lock(mutex_);
  return is_excused_ ? Progress{} : progress_;
}

void CallbackThread::excuse_if_current() {
  const std::scoped_lock lock(mutex_);
  is_excused_ |= thread_.get_id() == std::this_thread::get_id();
}

void CallbackThread::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    lock.unlock();
    run_queued();
    runtime_.scheduler().user_threads().withdraw();  // A wind-down looks at `progress` instead.
  }
}

void CallbackThread::run_queued() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    auto callback = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    run(std::move(callback));
    lock.lock();
    ++progress_.finished;
    --progress_.backlog;
  }
}

void CallbackThread::run(UniqueFunction<void()> callback) {
  const auto report = [&](const std::string& what) {
    runtime_.log(LogLevel::error, "a future's callback threw: " + printable_lines(what));
  };
  try {
    std::exchange(callback, nullptr)();
  } catch (const std::exception& exception) {
    report(exception.what());
  } catch (...) {
    report("an exception that is no std::exception");
  }
}

}  // namespace baton::detail
