#include "actors/src/mailbox/receiver_holders.hpp"

#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

UnusedReceivers::Entry::Entry(Target& lease)
    : runtime_(lease.runtime().shared_from_this()),
      list_(lease.messaging().unused_receivers),
      lease_(lease.profile().identity()) {
  if (runtime_->inherited()) return;
  const std::scoped_lock lock(list_.mutex_);
  list_.entries_.insert(this);
}

UnusedReceivers::Entry::~Entry() {
  if (runtime_->inherited()) return;
  const std::scoped_lock lock(list_.mutex_);
  list_.entries_.erase(this);
}

std::vector<ActorId> UnusedReceivers::of(const ListedWait& waiter) {
  constexpr std::size_t kMostInAProbe = 128;
  std::vector<ActorId> leases;
  const std::scoped_lock lock(mutex_);
  for (const Entry* entry : entries_) {
    // A thread decodes a spawned actor's arguments before it runs that actor.
    const Party holder = entry->party_.load(std::memory_order_relaxed);
    if (holder != waiter.party && holder != waiter.thread) continue;
    leases.push_back(entry->lease_);
    if (leases.size() == kMostInAProbe) break;
  }
  return leases;
}

}  // namespace baton::detail
