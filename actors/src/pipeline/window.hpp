#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/src/actor/actor.hpp"
#include "actors/src/pipeline/messages.hpp"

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

  Window(const StageConfig& config, std::weak_ptr<Actor> producer);

  void open();
  /// Takes no more items, and says how many there were.
  EndOfStream close();
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }
  /// Lets go of the items.
  void clear();

  /// Empty once closed. `kept` is null unless the pipeline is lossless.
  std::optional<Place> enter(std::shared_ptr<const Kept> kept);
  void acknowledge(Receipt receipt);

  std::shared_ptr<const Route> route();
  void reroute(Route route);
  Backlog backlog();

 private:
  void wake_if_room(std::unique_lock<LightMutex>& lock);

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
