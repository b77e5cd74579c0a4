#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "actors/src/binding/binding.hpp"
#include "python/src/multiprocessing/tally.hpp"

namespace baton::python::mp {

/// A message at its queue's home. It is shared with an offer only to a reader in the same node.
struct Entry {
  std::shared_ptr<detail::Envelope> message;
  bool is_unsendable = false;
};
using Entries = std::deque<Entry>;

/// What a queue's home has offered to one member, and has not yet seen taken.
class Offers {
 public:
  Offers(detail::StrongRefPtr inbox, Slot& slot)
      : inbox_(std::move(inbox)), slot_(slot), first_(slot.label) {}

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

  /// Lets go of what has been taken.
  void settle();
  /// Offers the first of `pending`, if a thread waits for one and none is on its way.
  void serve(Entries& pending);
  /// Offers about as many more as the member has taken without a pause.
  void send_ahead(Entries& pending);
  /// Sends what has not been sent. `waker` is woken when there is room for the rest.
  void flush(const std::shared_ptr<detail::Waker>& waker);

  /// Puts back what has not been taken, at the front.
  void recall(Entries& pending);
  /// The same once the member has taken nothing for several calls.
  void recall_if_idle(Entries& pending);

 private:
  void add(Entries& pending);
  void drop_up_to(std::uint64_t label);
  /// False if it has to be tried again.
  bool send(Entry& entry, std::uint64_t label, const std::shared_ptr<detail::Waker>& waker);

  detail::StrongRefPtr inbox_;
  Slot& slot_;
  Entries entries_;
  std::uint64_t first_;  // The label of the first entry.
  std::size_t sent_ = 0;
  std::size_t window_ = 0;
  int idle_ticks_ = 0;
  bool owes_recall_ = false;
};

}  // namespace baton::python::mp
