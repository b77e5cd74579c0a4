#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "actors/src/supervision/child_state.hpp"
#include "actors/src/supervision/restart_budget.hpp"
#include "actors/src/wind_down/wind_down.hpp"

namespace baton::detail {

/// The actor behind a `Supervisor`. It has a thread of its own, on which it waits for children to
/// start and to stop.
class SupervisorActor {
 public:
  static constexpr bool kIsInternal = true;
  /// The first says that there are arrivals. The second asks for a child's graceful restart.
  using Accepts = Messages<std::monostate, AnyRef>;

  SupervisorActor(Surveyor* surveyor, SupervisorOptions options,
                  std::shared_ptr<NewChildren> new_children)
      : surveyor_(*surveyor),
        options_(std::move(options)),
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
  /// Throws, and so ends the supervisor, if the budget allows no more.
  void spend_restart(const std::string& cause, Deadline now);
  [[nodiscard]] std::span<ChildState> group_of(ChildState& failed);
  void start_due(Context& context);
  /// False if that failed, and is to be tried again.
  bool start(ChildState& child, Context& context);

  // While it ends.

  /// Notes which children have ended, restarts those that have mail if it `drains`, and lists all.
  std::vector<SupervisedChild> tend(const Reason& reason, bool drains, Runtime& runtime);
  void restart_for_its_mail(ChildState& child, Runtime& runtime);
  /// Kills those that the wind-down has left, and closes every ref.
  void end_the_rest(const Reason& reason, Runtime& runtime);

  Surveyor& surveyor_;
  SupervisorOptions options_;
  std::shared_ptr<NewChildren> new_children_;
  std::vector<ChildState> children_;  // In the order of spawning, each until the `Down` of its ref.
  RestartBudget budget_{options_.max_restarts, options_.restart_period};
};

}  // namespace baton::detail
