#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>
#include "transport/src/memory/node_futex.hpp"

namespace baton::detail {

/// Something that waits without a thread. `wake` is called once for each time that it was added.
class Waker {
 public:
  virtual ~Waker() = default;
  virtual void wake() = 0;
};

/// All who wait for one thing to change: threads that sleep on their node's futex, and wakers. A
/// waiter first subscribes or is added, and then checks once more. All of it is thread-safe.
class Notifier {
 public:
  Notifier() = default;
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;
  ~Notifier() {
    if (wakers_ != nullptr) delete_wakers();
  }

  /// For a thread, after it has made a `NodeFutex::Sleeper`.
  void subscribe(NodeFutex::Mask bit) noexcept { sleeping_ |= bit; }
  /// Keeps `waker`, once, until the next `notify`.
  void add(std::shared_ptr<Waker> waker) {
    if (wakers_ == nullptr) {
      auto made = std::make_unique<Wakers>();
      if (Wakers* none = nullptr; wakers_.compare_exchange_strong(none, made.get()))
        std::ignore = made.release();
    }
    auto& [mutex, all] = *wakers_;
    const std::scoped_lock lock(mutex);
    if (std::ranges::find(all, waker) == all.end()) all.push_back(std::move(waker));
    has_wakers_ = true;
  }

  /// A `notify` that is under way may still wake it.
  void remove(const Waker& waker) {
    if (wakers_ == nullptr) return;
    auto& [mutex, all] = *wakers_;
    const std::scoped_lock lock(mutex);
    std::erase_if(all, [&](const auto& each) { return each.get() == &waker; });
  }

  /// Call after the change, which must be sequentially consistent or under the checker's lock. The
  /// wakers run on the calling thread.
  void notify(NodeFutex& futex) {
    if (sleeping_.load() != 0) futex.wake_all(sleeping_.exchange(0));
    if (has_wakers_) wake_wakers();
  }

 private:
  struct Wakers {
    std::mutex mutex;
    std::vector<std::shared_ptr<Waker>> all;
  };

  [[gnu::noinline]] void delete_wakers() noexcept { const std::unique_ptr<Wakers> owned(wakers_); }

  [[gnu::noinline]] void wake_wakers() {
    auto& [mutex, all] = *wakers_;
    std::unique_lock lock(mutex);
    has_wakers_ = false;
    const auto woken = std::exchange(all, {});
    lock.unlock();
    for (const auto& waker : woken) waker->wake();
  }

  std::atomic<NodeFutex::Mask> sleeping_{0};
  std::atomic<bool> has_wakers_{false};
  std::atomic<Wakers*> wakers_{nullptr};  // Made for the first: each ask has a notifier.
};

}  // namespace baton::detail
