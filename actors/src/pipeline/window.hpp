#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/src/actor/actor.hpp"
#include "actors/src/pipeline/member.hpp"
#include "actors/src/pipeline/messages.hpp"
#include "transport/src/os/light_mutex.hpp"

namespace baton::detail::pipeline {

/// The items of one producer that some consumer is not yet done with: never more than the depth.
/// The producer may be blocked in the user's code, so other threads bring it receipts and orders.
///
/// The producer has one `Resume` on its way, or is handling it, unless it is *parked* here.
class Window {
 public:
  struct Place {
    Ticket ticket = 0;
    std::shared_ptr<const Route> route;
    bool has_room = false;  ///< For another. If not, the producer is now parked.
  };

  struct Backlog {
    Ticket first = 0;
    std::vector<std::shared_ptr<const Kept>> items;
    std::shared_ptr<const Route> route;
    std::uint32_t attempts = 0;  ///< How many backlogs have begun with this item.
  };

  Window(const StageConfig& config, std::weak_ptr<Actor> producer)
      : number_(config.member),
        depth_(config.depth),
        producer_(std::move(producer)),
        route_(std::make_shared<Route>(config.route)),
        receipts_(config.consumers) {}

  void open() {
    std::unique_lock lock(mutex_);
    parked_ = true;
    wake_if_room(lock);
  }

  /// Takes no more items, and says how many there were.
  EndOfStream close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    return {.producer = number_, .length = next_};
  }

  [[nodiscard]] bool is_closed() const noexcept { return closed_; }
  /// Lets go of the items.
  void clear() {
    const std::scoped_lock lock(mutex_);
    kept_.clear();
  }

  /// Empty once closed. `kept` is null unless the pipeline is lossless.
  std::optional<Place> enter(std::shared_ptr<const Kept> kept) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return std::nullopt;
    if (kept) kept_.push_back(std::move(kept));
    const auto ticket = ticket_of(number_, next_++);
    parked_ = next_ - oldest_ >= depth_;
    return Place{.ticket = ticket, .route = route_, .has_room = !parked_};
  }

  void acknowledge(Receipt receipt) {
    std::unique_lock lock(mutex_);
    if (receipt.first >= receipts_.size()) return;
    receipts_[receipt.first] = receipt.second;
    const auto oldest = std::ranges::min(receipts_);
    if (std::exchange(oldest_, oldest) == oldest) return;
    attempts_ = 0;
    while (kept_.size() > next_ - oldest_) kept_.pop_front();
    wake_if_room(lock);
  }

  std::shared_ptr<const Route> route() {
    const std::scoped_lock lock(mutex_);
    return route_;
  }

  void reroute(Route route) {
    const std::scoped_lock lock(mutex_);
    route_ = std::make_shared<Route>(std::move(route));
  }

  Backlog backlog() {
    const std::scoped_lock lock(mutex_);
    if (!kept_.empty()) ++attempts_;
    return {.first = ticket_of(number_, next_ - kept_.size()),
            .items = {kept_.begin(), kept_.end()},
            .route = route_,
            .attempts = attempts_};
  }

 private:
  void wake_if_room(std::unique_lock<LightMutex>& lock) {
    if (!parked_ || next_ - oldest_ >= depth_) return;
    parked_ = false;
    lock.unlock();
    if (const auto producer = producer_.lock()) resume(*producer);
  }

  std::uint32_t number_;
  std::uint32_t depth_;
  std::weak_ptr<Actor> producer_;

  LightMutex mutex_;
  std::shared_ptr<const Route> route_;
  std::vector<std::uint64_t> receipts_;  // The latest from each consumer.
  std::uint64_t oldest_ = 0;             // The least of those.
  std::uint64_t next_ = 0;
  std::deque<std::shared_ptr<const Kept>> kept_;  // It ends just before `next_`.
  std::uint32_t attempts_ = 0;
  bool parked_ = false;
  std::atomic<bool> closed_{false};
};

}  // namespace baton::detail::pipeline
