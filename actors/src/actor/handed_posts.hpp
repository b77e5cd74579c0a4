#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/src/actor/outbox.hpp"

namespace baton::detail {

/// What an actor's `HandlerThreads` have posted and could not send at once, on its way to the
/// outbox, which is not theirs to use. All of it is thread-safe.
class HandedPosts {
 public:
  struct Post {
    StrongRefPtr to;
    EnvelopePtr envelope;
  };

  void add(const StrongRefPtr& to, EnvelopePtr envelope) {
    const std::scoped_lock lock(mutex_);
    posts_.push_back({to, std::move(envelope)});
    if (to && std::ranges::count(behind_, to->target()) == 0) behind_.push_back(to->target());
    is_behind_ = true;
  }

  /// Whether one for `target` is here or in the outbox, which a later message must not pass.
  [[nodiscard]] bool is_behind_with(const Target& target) {
    if (!is_behind_) return false;
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(behind_, [&](const auto& each) { return each.get() == &target; });
  }

  // These two are for the actor's own thread.

  [[nodiscard]] std::vector<Post> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(posts_, {});
  }

  /// Wakes the threads that wait behind messages which have now left `outbox`.
  void note_sent(const Outbox& outbox) {
    if (!is_behind_) return;
    std::unique_lock lock(mutex_);
    const auto is_unsent = [&](const std::shared_ptr<Target>& target) {
      return outbox.holds_for(*target) || std::ranges::any_of(posts_, [&](const Post& post) {
               return post.to && post.to->target() == target;
             });
    };
    const auto first_sent = std::ranges::partition(behind_, is_unsent).begin();
    const std::vector<std::shared_ptr<Target>> sent(first_sent, behind_.end());
    behind_.erase(first_sent, behind_.end());
    is_behind_ = !behind_.empty();
    lock.unlock();
    for (const auto& target : sent) target->notify_room();
  }

 private:
  std::mutex mutex_;
  std::vector<Post> posts_;
  std::vector<std::shared_ptr<Target>> behind_;
  std::atomic<bool> is_behind_{false};
};

}  // namespace baton::detail
