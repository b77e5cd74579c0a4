#include "gpu/src/completions.hpp"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <future>
#include <list>
#include <system_error>
#include <thread>

#include "baton/detail/blocked_signals.hpp"

namespace baton::detail {
namespace {

/// How long the thread stays when it has nothing to do.
constexpr std::chrono::milliseconds kLinger{20};

/// How long a process that is exiting waits for a chore, which may itself be waiting for the GPU.
constexpr std::chrono::seconds kLastChore{1};

constinit thread_local bool is_completion_thread = false;

class Completions {
 public:
  struct Entry {
    std::shared_ptr<Fence> fence;  // Null for a chore.
    std::function<void(bool)> then;
  };

  /// Null in a forked child, where its thread is missing and its lock may be taken for good.
  static Completions* get() {
    static Completions& immortal = *std::make_unique<Completions>().release();
    return immortal.process_ == ::getpid() ? &immortal : nullptr;
  }

  Completions() {
    // So that the thread is out of the driver before that is torn down.
    static_cast<void>(std::atexit([] {
      if (auto* self = get()) self->stop();
    }));
  }

  /// False if no thread will come to it for now.
  bool add(Entry entry) {
    const std::scoped_lock lock(mutex_);
    arrived_.push_back(std::move(entry));
    changed_.notify_all();
    if (!running_ && !stopped_) start();
    return running_ && !stopped_;
  }

  void keep(std::shared_ptr<const void> owner) {
    const std::scoped_lock lock(mutex_);
    kept_.push_back(std::move(owner));
  }

 private:
  void start() {
    try {
      const BlockedSignals blocked;
      std::thread([this] { run(); }).detach();
      running_ = true;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the next `add` retries.
    }
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, kLastChore, [&] { return !running_; });
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "baton-gpu");
    is_completion_thread = true;
    auto last_news = Clock::now();
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      const auto pause = waiting_.empty() ? kLinger : pause_after(Clock::now() - last_news);
      if (changed_.wait_for(lock, pause, [&] { return stopped_ || !arrived_.empty(); })) {
        last_news = Clock::now();
        waiting_.splice(waiting_.end(), arrived_);
      } else if (waiting_.empty()) {
        break;
      }
      lock.unlock();
      if (finish_what_is_ready()) last_news = Clock::now();
      std::this_thread::yield();
      lock.lock();
    }
    running_ = false;
    changed_.notify_all();
  }

  bool finish_what_is_ready() {
    const auto before = waiting_.size();
    Fence::Streams busy;
    for (auto entry = waiting_.begin(); entry != waiting_.end();) {
      const auto passed = entry->fence ? entry->fence->is_passed(busy) : true;
      if (passed.is_ok() && !*passed) {
        ++entry;
        continue;
      }
      entry->then(passed.is_ok());
      entry = waiting_.erase(entry);
    }
    return waiting_.size() != before;
  }

  pid_t process_ = ::getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> arrived_;
  std::list<Entry> waiting_;  // The thread's own.
  std::vector<std::shared_ptr<const void>> kept_;
  bool running_ = false;
  bool stopped_ = false;
};

}  // namespace

bool after_fence(std::shared_ptr<Fence> fence, std::function<void(bool)> then) {
  auto* completions = Completions::get();
  return completions != nullptr && completions->add({std::move(fence), std::move(then)});
}

void run_later(std::function<void()> chore) {
  after_fence(nullptr, [run = std::move(chore)](bool /*passed*/) { run(); });
}

void keep_until(std::shared_ptr<Fence> fence, std::shared_ptr<const void> owner) {
  after_fence(std::move(fence), [kept = std::move(owner)](bool passed) {
    if (!passed) keep_for_good(kept);
  });
}

void keep_for_good(std::shared_ptr<const void> owner) {
  if (auto* completions = Completions::get()) completions->keep(std::move(owner));
}

void keep_until_done(const gpu::Stream& stream, std::shared_ptr<const void> owner) {
  auto fence = std::make_shared<Fence>();
  fence->add(stream);
  if (!fence->is_passed().unwrap_or(false)) keep_until(std::move(fence), std::move(owner));
}

void await_chores() {
  if (is_completion_thread) return;
  const auto done = std::make_shared<std::promise<void>>();
  if (after_fence(nullptr, [done](bool /*passed*/) { done->set_value(); })) {
    done->get_future().wait();
  }
}

}  // namespace baton::detail
