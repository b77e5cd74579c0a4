#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "actors/src/runtime/this_thread.hpp"
#include "baton/detail/unique_function.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// When an asker stops waiting, by the clock of the node that has the ask. Most asks have none.
///
/// A handler forwards its request by returning the future of an ask that it has sent already. So an
/// ask that is made under a deadline is *open*: it is given that deadline later, wherever it has
/// got to, if it turns out to be the forwarded one. All of it is thread-safe.
class AskDeadline : public std::enable_shared_from_this<AskDeadline> {
 public:
  /// For an ask that this thread is making. Null if it has no deadline, and can be given none.
  static std::shared_ptr<AskDeadline> for_ask(Deadline time) {
    const bool is_open = this_thread.actor != nullptr && this_thread.actor->has_deadline();
    if (time == kNever && !is_open) return nullptr;
    return std::make_shared<AskDeadline>(time, is_open);
  }

  AskDeadline(Deadline time, bool is_open) noexcept : time_(time), is_open_(is_open) {}

  [[nodiscard]] Deadline time() const noexcept { return time_; }
  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  /// Does nothing unless `time` is sooner.
  void shorten(Deadline time) {
    std::unique_lock lock(mutex_);
    if (time >= time_.load()) return;
    time_ = time;
    const auto call = on_shortened_;
    lock.unlock();
    if (call) (*call)(time);
  }

  /// Calls `call` whenever the time has become sooner than `known`, in place of any earlier call.
  void on_shortened(Deadline known, UniqueFunction<void(Deadline)> call) {
    const auto shared = std::make_shared<UniqueFunction<void(Deadline)>>(std::move(call));
    std::unique_lock lock(mutex_);
    on_shortened_ = shared;
    const Deadline time = time_;
    lock.unlock();
    if (time < known) (*shared)(time);
  }

  /// Keeps it from being later than `other`.
  void follow(AskDeadline& other) {
    if (!other.is_open()) return shorten(other.time());
    other.on_shortened(kNever, [weak = weak_from_this()](Deadline time) {
      if (const auto self = weak.lock()) self->shorten(time);
    });
  }

 private:
  std::atomic<Deadline> time_;
  bool is_open_;
  std::mutex mutex_;
  std::shared_ptr<UniqueFunction<void(Deadline)>> on_shortened_;
};

}  // namespace baton::detail
