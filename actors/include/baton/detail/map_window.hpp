#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "baton/detail/actor_pool.hpp"

namespace baton::detail {

/// Decides when a pool's `map` asks for one more item, and which reply it gives next. Its user
/// keeps the futures, each in a numbered *place*. One thread uses it at a time.
///
/// As many asks run as the members can have in hand, so that none queues behind a long one. Only
/// while items are so quick that the round trip is most of their cost do several queue at each.
class MapWindow {
 public:
  struct Entry {
    std::size_t place = 0;
    UniqueFunction<void()> on_ready;  ///< For the future to call, on any thread.
  };

  /// Unless it is 0, `in_flight` is how many items may have been asked for and not yet taken.
  MapWindow(AnyRef pool, bool is_ordered, std::uint32_t in_flight);

  /// Takes note of the replies that have come. The other members go by what this has seen.
  void collect_news();
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] Entry add();
  /// The place of the next reply to give, if that has come. The place is then free.
  [[nodiscard]] std::optional<std::size_t> take();
  [[nodiscard]] bool empty() const noexcept { return held_ == 0; }
  /// Waits until there is news to collect.
  Result<void> wait(Timeout timeout);

 private:
  struct News;
  struct Finished {
    std::size_t place = 0;
    Deadline at;
  };
  struct Place {
    Deadline asked_at;
    bool is_ready = false;
  };

  void adapt_depth(Deadline asked_at, Deadline finished_at);
  void ask_for_width(Deadline now);
  [[nodiscard]] bool is_next_ready() const {
    return !line_.empty() && places_[line_.front()].is_ready;
  }

  AnyRef pool_;
  bool is_ordered_;
  std::uint32_t in_flight_;
  std::shared_ptr<News> news_;
  std::vector<Finished> collected_;

  std::vector<Place> places_;
  std::vector<std::size_t> free_;
  std::deque<std::size_t> line_;  // In the order of asking, or if that is not kept, of finishing.
  std::size_t held_ = 0;
  std::size_t running_ = 0;

  std::size_t width_ = 1;  // How many messages the members can have in hand.
  Deadline width_asked_at_;
  std::size_t depth_ = 1;  // How many asks are out for each of those.
  Deadline round_began_at_;
  std::size_t finished_in_round_ = 0;
  std::size_t wary_rounds_ = 0;
};

void call_when_ready(ReplySlot& slot, UniqueFunction<void()> call);
/// Cancels its ask. If that has failed already, it is not logged.
void abandon(ReplySlot& slot);

}  // namespace baton::detail
