#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "actors/src/mailbox/target.hpp"
#include "actors/src/mailbox/waits.hpp"
#include "actors/src/runtime/runtime.hpp"

// Who has the receiver of a channel, and so can make room in it. That is taken to be whoever last
// made, decoded, moved or used it. All here is relaxed: it is a guess, and orders nothing.

namespace baton::detail {

/// What a channel's queue knows of its receiver.
class ReceiverHolder {
 public:
  struct Reading {
    Party party = 0;  ///< Zero if it has been sent away.
    ActorId lease;    ///< What stands for it in other nodes.
  };

  explicit ReceiverHolder(std::uint64_t node) noexcept : node_(node) {}

  void note_here() noexcept { party_.store(this_party(), std::memory_order_relaxed); }
  void note_sent(ActorId lease) noexcept {
    lease_.store(lease.number, std::memory_order_relaxed);
    party_.store(0, std::memory_order_relaxed);
  }

  [[nodiscard]] Reading read() const noexcept {
    return {party_.load(std::memory_order_relaxed),
            {node_, lease_.load(std::memory_order_relaxed)}};
  }
  /// Who had the first sender, as well as the receiver.
  [[nodiscard]] Party maker() const noexcept { return maker_; }

 private:
  std::uint64_t node_;
  Party maker_ = this_party();
  std::atomic<Party> party_{maker_};
  std::atomic<std::uint64_t> lease_{0};
};

/// The receivers that have come from other nodes and have not been used. Their queues are still
/// there, and do not know of them.
class UnusedReceivers {
 public:
  /// Lists one for as long as it exists.
  class Entry {
   public:
    explicit Entry(Target& lease)
        : runtime_(lease.runtime().shared_from_this()),
          list_(lease.messaging().unused_receivers),
          lease_(lease.profile().identity()) {
      if (runtime_->inherited()) return;
      const std::scoped_lock lock(list_.mutex_);
      list_.entries_.insert(this);
    }

    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      if (runtime_->inherited()) return;
      const std::scoped_lock lock(list_.mutex_);
      list_.entries_.erase(this);
    }

    void note_here() noexcept { party_.store(this_party(), std::memory_order_relaxed); }

   private:
    friend UnusedReceivers;

    std::shared_ptr<Runtime> runtime_;
    UnusedReceivers& list_;
    ActorId lease_;
    std::atomic<Party> party_{this_party()};
  };

  /// The leases of some that the party of `waiter` has.
  [[nodiscard]] std::vector<ActorId> of(const ListedWait& waiter) {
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

 private:
  std::mutex mutex_;
  std::unordered_set<const Entry*> entries_;
};

}  // namespace baton::detail
