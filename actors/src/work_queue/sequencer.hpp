#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "actors/src/work_queue/offers.hpp"

namespace baton::detail::work_queue {

/// Puts what reaches a queue's broker in the order of its stamps. Each writer has a ring of its
/// own, so a sentinel could otherwise overtake what a writer that has since been joined put before
/// it.
///
/// It waits only for sends that have succeeded, and those arrive whatever becomes of their writer.
class Sequencer {
 public:
  void add(Item item) {
    held_.push_back(std::move(item));
    std::ranges::push_heap(held_, std::greater(), &Item::stamp);
  }
  void release_all(Items& pending) {
    for (Item& each : std::exchange(held_, {})) pending.push_back(std::move(each));
  }

  /// Moves to `pending` each item that nothing on its way can have come before. `arrived` gives the
  /// count of items that have come from an index, for each of the first `clients`.
  template <class Arrived>
  void release(const Counters& counters, std::uint32_t clients, Arrived arrived, Items& pending) {
    while (!held_.empty()) {
      if (due_.empty()) {
        below_ = counters.header().clock;  // First: a put that came before one of these is counted.
        for (std::uint32_t at = 0; at < clients; ++at) due_.push_back(counters.client(at).sent);
      }
      for (std::uint32_t at = 0; at < due_.size(); ++at) {
        if (arrived(at) < std::min(due_[at], counters.client(at).sent.load())) return;
      }
      due_.clear();
      // The oldest goes in any case, so that not even a stamp that the clock never gave can stay.
      do {
        std::ranges::pop_heap(held_, std::greater(), &Item::stamp);
        pending.push_back(std::move(held_.back()));
        held_.pop_back();
      } while (!held_.empty() && held_.front().stamp < below_);
    }
  }

 private:
  std::vector<Item> held_;          // A heap, with the oldest first.
  std::vector<std::uint64_t> due_;  // What each client had sent when the clock read `below_`.
  std::uint64_t below_ = 0;
};

}  // namespace baton::detail::work_queue
