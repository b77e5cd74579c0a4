#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/src/runtime/poll_budget.hpp"
#include "baton/detail/function_ref.hpp"
#include "transport/src/memory/ring.hpp"
#include "transport/src/os/light_mutex.hpp"

namespace baton::detail {

/// The reading side of one link. Its members need the poller's lock.
class Pollable {
 public:
  virtual ~Pollable() = default;
  virtual bool has_frames() = 0;
  /// Returns how many it read.
  virtual std::size_t read_frames(std::size_t most) = 0;
  /// Has the peer's next frame wake a thread.
  virtual void arm() = 0;
};

/// The reading side of all of a node's links. Whichever thread has nothing better to do polls them,
/// one thread at a time, and moves what it finds into mailboxes and futures.
class Poller {
 public:
  /// May be called while polling.
  void add(std::shared_ptr<Pollable> link) {
    const std::scoped_lock lock(added_mutex_);
    added_.push_back(std::move(link));
    any_added_ = true;
    any_ = true;
  }

  /// Reads a batch from each ring that is due one, unless another thread is polling.
  [[gnu::flatten]] void try_poll() {
    if (!any_ || queueing_ != 0) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    polls_.store(polls() + 1, std::memory_order_relaxed);  // As in `polls`.
    admit_added();
    poll_budget_.poll(
        [&](std::size_t link, std::size_t most) { return links_[link]->read_frames(most); },
        [&](std::size_t link) { return links_[link]->has_frames(); }, [] { return Clock::now(); });
  }

  /// Reads all that was published before the call. With `arm`, each peer's next frame wakes a
  /// thread. True if there was anything to read.
  bool drain(bool arm) {
    bool found = false;
    if (!any_) return found;
    exclusively([&] {
      for (const auto& link : links_) {
        if (arm) link->arm();
        found |= link->read_frames(Ring::kMaxFrames) != 0;
      }
      poll_budget_.reset(links_.size());
    });
    return found;
  }

  /// Calls `read`, which may read from any link, while no other thread polls.
  void exclusively(FunctionRef<void()> read) {
    ++queueing_;
    const std::scoped_lock lock(mutex_);
    --queueing_;
    admit_added();
    read();
  }

  /// Only from inside `exclusively`.
  void remove(const Pollable& link) {
    std::erase_if(links_, [&](const auto& entry) { return entry.get() == &link; });
    poll_budget_.reset(links_.size());
  }

  /// Counts `try_poll`s.
  [[nodiscard]] std::uint64_t polls() const noexcept {
    return polls_.load(std::memory_order_relaxed);  // A hint: it orders nothing.
  }

 private:
  void admit_added() {
    if (any_added_) admit();
  }

  [[gnu::noinline]] void admit() {
    const std::scoped_lock lock(added_mutex_);
    any_added_ = false;
    for (auto& link : std::exchange(added_, {})) links_.push_back(std::move(link));
    poll_budget_.reset(links_.size());
  }

  LightMutex mutex_;
  std::atomic<int> queueing_{0};  // Threads that wait for the lock, which a spinner would starve.
  std::atomic<std::uint64_t> polls_{0};
  std::vector<std::shared_ptr<Pollable>> links_;
  PollBudget poll_budget_;

  std::atomic<bool> any_{false};
  std::atomic<bool> any_added_{false};
  std::mutex added_mutex_;
  std::vector<std::shared_ptr<Pollable>> added_;
};

}  // namespace baton::detail
