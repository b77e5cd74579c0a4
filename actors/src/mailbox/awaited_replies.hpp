#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "baton/down.hpp"
#include "transport/src/memory/notifier.hpp"

namespace baton::detail {

/// The replies that a `DependentCall` still waits for. All of it is thread-safe.
class AwaitedReplies {
 public:
  void add(ActorId source) {
    const std::scoped_lock lock(mutex_);
    sources_.push_back(source);
  }

  void note_arrival(ActorId source) {
    std::unique_lock lock(mutex_);
    sources_.erase(std::ranges::find(sources_, source));
    const auto waker = sources_.empty() ? waker_.lock() : nullptr;
    lock.unlock();
    if (waker) waker->wake();
  }

  /// Who has yet to reply. If anyone has, `waker` is woken after the last.
  [[nodiscard]] std::vector<ActorId> missing(std::weak_ptr<Waker> waker = {}) {
    const std::scoped_lock lock(mutex_);
    if (!waker.expired()) waker_ = std::move(waker);
    return sources_;
  }

  /// Whether the sender itself has to give one, and so must not be made to wait for them.
  bool needs_sender = false;

 private:
  std::mutex mutex_;
  std::vector<ActorId> sources_;
  std::weak_ptr<Waker> waker_;
};

}  // namespace baton::detail
