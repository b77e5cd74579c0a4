#pragma once

#include <atomic>
#include <chrono>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "actors/src/memory/blocked_send_log.hpp"
#include "actors/src/hangs/probes.hpp"
#include "actors/src/mailbox/receiver_holders.hpp"

namespace baton::detail {

/// Looks into a node's waits that last, so that none hangs in silence. Each is looked at ever more
/// seldom, and only a wait for room without end, so a node that is at rest is left to sleep.
class Hangs {
 public:
  /// How long a send or an allocation may be held up by a pool before that is logged.
  static constexpr std::chrono::seconds kLongForMemory{3};

  explicit Hangs(Core& core) : core_(core), probes_(core) {}

  [[nodiscard]] Probes& probes() noexcept { return probes_; }
  [[nodiscard]] UnusedReceivers& unused_receivers() noexcept { return unused_receivers_; }

  /// Of the copies that take GPU tensors to other hosts.
  [[nodiscard]] BlockedSendLog& staging() noexcept { return staging_; }

  /// When to look at `wait`, or `kNever`. Any thread may ask.
  [[nodiscard]] Deadline first_look(const ListedWait& wait) const;
  [[nodiscard]] Deadline next_look(const ListedWait& wait, Deadline now) const;

  // The rest is for the service thread.

  void examine(const std::vector<ListedWait>& waits);
  /// A cycle of full mailboxes has been found, so the next wait for room may be in one too.
  void expect_cycles() noexcept { patience_ = kLeastPatience; }
  /// True the first time that it is called with these two, for what is logged only once.
  bool is_news(ActorId subject, ActorId other = {});
  /// Whether a full pool may be logged now. The pauses between two such lines grow.
  bool may_report_pool();

 private:
  // A wait for room is probed after this long, which doubles while probes find nothing. So plain
  // back-pressure costs a few probes a second.
  static constexpr std::chrono::milliseconds kLeastPatience{2};
  static constexpr std::chrono::milliseconds kMostPatience{64};

  void examine_allocation(const ListedWait& wait);
  void examine_receive(const ListedWait& wait);
  [[nodiscard]] std::string describe_waiter(Party party);

  Core& core_;
  Probes probes_;
  UnusedReceivers unused_receivers_;
  BlockedSendLog staging_;
  std::atomic<std::chrono::milliseconds> patience_{kLeastPatience};
  std::set<std::pair<ActorId, ActorId>> reported_;
  Deadline pool_reported_at_;
  std::chrono::seconds pool_pause_{0};
};

}  // namespace baton::detail
