#pragma once

#include <atomic>
#include <chrono>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "actors/src/hangs/probes.hpp"
#include "actors/src/hosts/other_hosts.hpp"

namespace baton::detail {

/// Looks into a node's waits that last, so that none hangs in silence. Each is looked at ever more
/// seldom, and only a wait for room without end, so a node that is at rest is left to sleep.
class Hangs final : public WaitExaminer {
 public:
  Hangs(Messaging& messaging, Pools& pools, hosts::OtherHosts& other_hosts)
      : messaging_(messaging),
        runtime_(messaging.runtime),
        pools_(pools),
        other_hosts_(other_hosts),
        probes_(messaging, pools, *this) {}

  [[nodiscard]] Probes& probes() noexcept { return probes_; }

  [[nodiscard]] Deadline first_look(const ListedWait& wait) const override;
  [[nodiscard]] Deadline next_look(const ListedWait& wait, Deadline now) const override;

  // The rest is for the service thread.

  void examine(const std::vector<ListedWait>& waits) override;
  /// A cycle of full mailboxes has been found, so the next wait for room may be in one too.
  void expect_cycles() noexcept { patience_ = kLeastPatience; }
  /// True the first time that it is called with these two, for what is logged only once.
  bool is_news(ActorId subject, ActorId other = {});

 private:
  // A wait for room is probed after this long, which doubles while probes find nothing. So plain
  // back-pressure costs a few probes a second.
  static constexpr std::chrono::milliseconds kLeastPatience{2};
  static constexpr std::chrono::milliseconds kMostPatience{64};

  void examine_allocation(const ListedWait& wait);
  void examine_receive(const ListedWait& wait);
  [[nodiscard]] std::string describe_waiter(Party party);

  Messaging& messaging_;
  Runtime& runtime_;
  Pools& pools_;
  hosts::OtherHosts& other_hosts_;
  Probes probes_;

  std::atomic<std::chrono::milliseconds> patience_{kLeastPatience};
  std::set<std::pair<ActorId, ActorId>> reported_;
};

}  // namespace baton::detail
