#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/src/actor/activity.hpp"
#include "actors/src/mailbox/reply_slot.hpp"

namespace baton::detail {

/// A message that stays in hand after the turn in which it began. It takes up one of its actor's
/// `max_concurrency` slots. But for what is atomic or marked, only the actor's thread may use it.
struct Handling {
  /// Where its handler goes on.
  enum class Place : std::uint8_t { coroutine, loop, thread };

  // These five never change.
  std::uint64_t id = 0;
  SenderTag sender = 0;
  bool is_tell = false;
  bool is_local = false;
  std::shared_ptr<AskDeadline> deadline;

  std::atomic<Place> place;
  std::atomic<bool> is_sleeping{false};  ///< For less time than a wind-down gives it.
  std::atomic<bool> is_done{false};      ///< Its handler has returned, so a tell is not lost.
  WaitState wait_state;                  ///< Of its thread.

  KeptCall call;
  Credit credit;
  Responder responder;
  std::vector<std::uint64_t> sender_keys;  ///< See `SendersInHand::keep`.
  /// For a handler that is not the core's to destroy: fails its asker, as the actor ends at once.
  UniqueFunction<void(const Error&)> abandon;

  // Of a C++ coroutine.
  UniqueFunction<void(Responder&)> resume;
  std::shared_ptr<ReplySlot> awaited;
  Waiting suspension;
};

using HandlingPtr = std::shared_ptr<Handling>;

/// Those of one actor. Its thread adds and removes them, and any thread may look.
class Handlings {
 public:
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool has_deadline() const noexcept { return with_deadline_ != 0; }
  /// The wake-ups of the threads of those that have been removed.
  [[nodiscard]] std::uint64_t past_wakes() const noexcept { return past_wakes_; }

  void add(HandlingPtr handling) {
    const std::scoped_lock lock(mutex_);
    handling->id = ++last_id_;
    if (handling->deadline) ++with_deadline_;
    by_id_.emplace(last_id_, std::move(handling));
    ++size_;
  }

  void remove(const Handling& handling) {
    const std::scoped_lock lock(mutex_);
    if (handling.deadline) --with_deadline_;
    past_wakes_ += handling.wait_state.wakes();
    by_id_.erase(handling.id);
    --size_;
  }

  /// Null once it has been removed.
  [[nodiscard]] HandlingPtr find(std::uint64_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second;
  }

  /// In the order in which they began.
  [[nodiscard]] std::vector<HandlingPtr> all() const {
    std::vector<HandlingPtr> all;
    if (empty()) return all;
    const std::scoped_lock lock(mutex_);
    for (const auto& [id, handling] : by_id_) all.push_back(handling);
    return all;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, HandlingPtr> by_id_;
  std::uint64_t last_id_ = 0;
  std::atomic<std::uint64_t> past_wakes_{0};
  std::atomic<std::uint32_t> size_{0};
  std::atomic<std::uint32_t> with_deadline_{0};
};

}  // namespace baton::detail
