#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace baton::detail {

/// Something that waits without a thread. `wake` is called once, with no lock held.
class Waker {
 public:
  virtual ~Waker() = default;
  virtual void wake() = 0;
};

/// Those that wait for one thing, guarded by the mutex of whatever has that thing.
class Wakers {
 public:
  /// Needs the lock.
  void add(std::shared_ptr<Waker> waker) {
    if (std::ranges::find(wakers_, waker) == wakers_.end()) wakers_.push_back(std::move(waker));
    any_ = true;
  }

  /// Wakes and forgets them. It takes the lock only if there are any.
  void wake_all(std::mutex& mutex) {
    if (!any_) return;
    std::unique_lock lock(mutex);
    any_ = false;
    const auto wakers = std::exchange(wakers_, {});
    lock.unlock();
    for (const auto& waker : wakers) waker->wake();
  }

 private:
  std::atomic<bool> any_{false};
  std::vector<std::shared_ptr<Waker>> wakers_;
};

}  // namespace baton::detail
