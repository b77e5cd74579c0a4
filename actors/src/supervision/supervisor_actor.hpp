#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "actors/src/supervision/supervisor_parts.hpp"
#include "actors/src/wind_down/wind_down.hpp"

namespace baton::detail {

/// The actor behind a `Supervisor`. It has a thread of its own, on which it waits for children to
/// start and to stop.
class SupervisorActor {
 public:
  static constexpr bool kIsInternal = true;
  /// The first says that there are arrivals. The second asks for a child's graceful restart.
  using Accepts = Messages<std::monostate, AnyRef>;

  SupervisorActor(Surveyor* surveyor, SupervisorOptions options, ChildKind kind,
                  std::shared_ptr<NewChildren> new_children)
      : surveyor_(*surveyor),
        options_(std::move(options)),
        kind_(kind),
        new_children_(std::move(new_children)) {}

  void handle(std::monostate /*notice*/, Context& context) { admit(context); }
  Future<void> handle(const AnyRef& ref, Context& context);
  void on_start(Context& context);
  void on_down(const Down& down, Context& context);
  void on_stop(const Reason& reason, Context& context);

 private:
  void admit(Context& context);
  /// Null if that is no child's current incarnation.
  [[nodiscard]] ChildState* child_running(ActorId incarnation);
  /// Sets the timers of a graceful restart.
  void limit_replacement(ActorId incarnation, Context& context);
  /// For a graceful restart whose time is up: kills the incarnation, if it still runs.
  void force_replacement(ActorId incarnation, Context& context);
  /// Stops the children that the strategy names, and sets the time at which they all start again.
  void recover(ChildState& failed, const std::string& cause, Context& context,
               bool is_free = false);
  /// Fails if the budget allows no more.
  Result<void> spend_restart(ChildState& child, const std::string& cause, Deadline now);
  void give_up_on(ChildState& child, std::string why, Runtime& runtime) const;
  [[nodiscard]] std::span<ChildState> group_of(ChildState& failed);
  void start_due(Context& context);
  void start_due_members(Deadline now, Context& context);
  /// False if that failed, and is to be tried again.
  bool start(ChildState& child, Context& context) {
    return conclude_start(child, child.relaunch(), context);
  }
  bool conclude_start(ChildState& child, const Result<void>& started, Context& context);

  // While it ends.

  /// Notes which children have ended, restarts those that have mail if it `drains`, and lists all.
  std::vector<SupervisedChild> tend(const Reason& reason, bool drains, Runtime& runtime);
  void restart_for_its_mail(ChildState& child, Runtime& runtime);
  /// Kills those that the wind-down has left, unless they save as they stop, and closes every ref.
  void end_the_rest(const Reason& reason, Runtime& runtime);

  Surveyor& surveyor_;
  SupervisorOptions options_;
  ChildKind kind_;
  std::shared_ptr<NewChildren> new_children_;
  std::vector<ChildState> children_;  // In the order of spawning, each until the `Down` of its ref.
  RestartBudget budget_{options_.max_restarts, options_.restart_period};
};

}  // namespace baton::detail
