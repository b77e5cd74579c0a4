#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "actors/src/supervision/supervised_ref.hpp"
#include "actors/src/wind_down/surveyor.hpp"

namespace baton::detail {

/// Keeps incarnations that are being stopped from waiting for refs that take no mail until they
/// have. It surveys the process tree on the service thread, and follows their waits.
///
/// | The wait leads to a ref that is paused | Then |
/// |---|---|
/// | for room | The sender may go past the bound. So may any outbox that holds the stop up. |
/// | for a reply, and its incarnation still runs | The ref passes its mail on again. |
/// | for a reply, and the child is down | The ask is taken out of the ref's mailbox, and fails. |
/// | by way of another actor's ask | The wait is cut, and the other actor is left alone. |
class Unblocker : public std::enable_shared_from_this<Unblocker> {
 public:
  struct Plan {
    /// It ends when these have, or have been killed.
    std::vector<std::weak_ptr<Target>> stopping;
    /// Those that will not be restarted meanwhile.
    std::map<ActorId, std::weak_ptr<SupervisedRef>> refs;
    /// Why, for the error of an ask.
    std::string cause;
    /// Whether to cut any wait in which nothing happens. One for a channel or for the pool does not
    /// show who could end it.
    bool cuts_idle_waits = false;
  };

  static void start(Surveyor& surveyor, Plan plan);

  Unblocker(Surveyor& surveyor, Plan plan)
      : surveyor_(surveyor), runtime_(surveyor.remotes().runtime()), plan_(std::move(plan)) {}

 private:
  /// What the waits of one incarnation lead to.
  struct Walk {
    const MailboxStatus& first;
    std::set<ActorId> seen;
    bool finds_work = false;
  };

  /// Since when an incarnation has been waiting with nothing happening.
  struct Stillness {
    std::uint64_t activity = 0;
    Deadline since = kNever;
    bool found_work = false;
  };

  void survey_later();
  void survey();
  void examine(const MailboxStatus& stopping);
  /// Follows the waits of `from`. True if one is for a child that is down, and no lift will help.
  bool is_stuck(const MailboxStatus& from, Walk& walk);
  /// The same for a wait of `from` for `ref`, which is paused.
  bool is_stuck_at(SupervisedRef& ref, const MailboxStatus& from, Walk& walk);

  static constexpr std::chrono::milliseconds kShortestPause{2};
  static constexpr std::chrono::milliseconds kLongestPause{100};

  Surveyor& surveyor_;
  Runtime& runtime_;
  Plan plan_;
  ProcessTree tree_;
  SurveyRequest request_;
  std::map<ActorId, Stillness> stillness_;
  std::chrono::nanoseconds pause_ = kShortestPause;
  bool has_acted_ = false;
};

}  // namespace baton::detail
