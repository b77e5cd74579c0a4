#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "actors/src/mailbox/target.hpp"
#include "actors/src/work_queue/counters.hpp"

namespace baton::detail::work_queue {

/// An item at its queue's broker. It is shared with an offer only to a reader in the same node.
struct Item {
  std::shared_ptr<Envelope> message;
  std::uint64_t stamp = 0;
  bool is_unsendable = false;
  bool needs_offer = false;  ///< It has been found unfit for the `ItemRing`.
};
using Items = std::deque<Item>;

/// What a queue's broker has offered to one client, and has not yet seen taken. It is no
/// `PendingSends`, which gives up what it has sent: an offer stays here until it is taken.
class Offers {
 public:
  Offers(StrongRefPtr inbox, ClientCounters& client)
      : inbox_(std::move(inbox)), client_(client), first_(client.label) {}

  [[nodiscard]] const StrongRefPtr& inbox() const noexcept { return inbox_; }
  [[nodiscard]] bool empty() const noexcept { return items_.empty(); }
  /// The stamp of the last offer that was seen taken, or zero.
  [[nodiscard]] std::uint64_t last_taken() const noexcept { return last_taken_; }

  /// Lets go of what has been taken.
  void settle();
  /// Offers the first of `pending`, if a thread waits for one and none is on its way.
  void serve(Items& pending);
  /// Offers about as many more as the client has taken without a pause.
  void send_ahead(Items& pending);
  /// Sends what has not been sent. `waker` is woken when there is room for the rest.
  void flush(const std::shared_ptr<Waker>& waker);

  /// Puts back what has not been taken, at the front.
  void recall(Items& pending);
  /// Has a thread that waits for an offer look again, for there are items in the `ItemRing`.
  void redirect(Items& pending);
  /// As `recall`, once the client has taken nothing for several calls.
  void recall_if_idle(Items& pending);

 private:
  void add(Items& pending);
  void start_epoch(Items& pending);
  void drop_up_to(std::uint64_t label);
  [[nodiscard]] bool is_wanted(std::uint64_t label) const;
  /// False if it has to be tried again.
  bool send(Item& item, std::uint64_t label, const std::shared_ptr<Waker>& waker);

  StrongRefPtr inbox_;
  ClientCounters& client_;
  Items items_;
  std::uint64_t first_;  // The label of the first item.
  std::uint64_t last_taken_ = 0;
  std::size_t sent_ = 0;
  std::size_t window_ = 0;
  int idle_ticks_ = 0;
  bool has_seen_refs_ = false;
};

}  // namespace baton::detail::work_queue
