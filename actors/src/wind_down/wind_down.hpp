#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "actors/src/wind_down/assessment.hpp"
#include "actors/src/wind_down/stop_order.hpp"
#include "actors/src/wind_down/surveyor.hpp"
#include "baton/detail/unique_function.hpp"
#include "baton/time.hpp"

namespace baton::detail {

/// The orderly end of a node's actors, or of a supervisor's children, run by the thread that waits
/// for it. "Winding down" in docs/architecture.md has the reasons.
///
/// It surveys the process tree again and again, while mailboxes stay open. Two surveys in a row in
/// which nothing runs and no counter has moved show that the work is done, but for waits that can
/// no longer succeed: it cuts those and goes on. Then it stops the actors in waves, and lets the
/// others finish what each wave has sent.
class WindDown {
 public:
  /// How long an actor has to end by itself when its program is failing.
  static constexpr std::chrono::seconds kPromptGrace{2};
  /// When the log first says what is awaited.
  static constexpr std::chrono::seconds kFirstNotice{2};

  struct Plan {
    /// How long it waits while no backlog shrinks.
    Timeout limit;
    /// Called before each survey. True abandons the wind-down.
    UniqueFunction<bool()> is_abandoned;
    /// For a supervisor: itself, and a call that restarts and then lists its children.
    ActorId supervisor;
    UniqueFunction<std::vector<SupervisedChild>()> tend;
  };

  WindDown(Surveyor& surveyor, Plan plan)
      : surveyor_(surveyor), runtime_(surveyor.remotes().runtime()), plan_(std::move(plan)) {}

  /// Both do nothing once it has been abandoned.
  void finish_work();
  /// A node's silent actors are left running, for its shutdown to end all at once.
  void stop_in_waves();

 private:
  class Round;

  /// Actors that have lost their refs end by themselves, for less than it costs to survey them.
  void let_a_crowd_thin_out();
  /// Surveys until the members have nothing left to do, and `stopping` have ended.
  void settle(std::set<ActorId> stopping);
  /// False if it has given up on some, which it adds to `stopping` unless it has had to kill them.
  bool run_round(std::set<ActorId>& stopping);
  /// Sends `request_`, and sets `tree_` and `scope_`. False if it has been abandoned.
  bool survey();
  void pause(std::chrono::nanoseconds length);
  void announce(const std::vector<const MailboxStatus*>& awaited) const;
  void give_up_on(const std::vector<const MailboxStatus*>& culprits, std::set<ActorId>& stopping);

  Surveyor& surveyor_;
  Runtime& runtime_;
  Plan plan_;
  SurveyRequest request_;
  std::optional<std::vector<SupervisedChild>> children_;
  ProcessTree tree_;
  Scope scope_;
  std::set<ActorId> given_up_;  // Waited for no longer.
  bool is_abandoned_ = false;
  bool finishes_work_ = false;
};

}  // namespace baton::detail
