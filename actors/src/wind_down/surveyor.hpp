#pragma once

#include "actors/src/remote/manual_stepper.hpp"
#include "actors/src/remote/remotes.hpp"
#include "actors/src/wind_down/survey.hpp"

namespace baton::detail {

/// Takes the surveys of one node, and of the processes below it.
class Surveyor {
 public:
  /// A node with more mailboxes leaves the idle ones out, unless they matter to the order of stops.
  static constexpr std::size_t kCrowd = 1024;
  using Done = UniqueFunction<void(Survey&&)>;

  Surveyor(Remotes& remotes, ManualStepper& manual)
      : runtime_(remotes.runtime()),
        messaging_(remotes.messaging()),
        remotes_(remotes),
        manual_(manual) {}

  [[nodiscard]] Remotes& remotes() const noexcept { return remotes_; }
  [[nodiscard]] ManualStepper& manual() const noexcept { return manual_; }

  /// Has the service thread obey `request`, look at this node, and ask its children to do the same.
  /// `done` is called once, on any thread. A child that does not answer counts as running.
  void start(SurveyRequest request, Done done, bool is_first = true);
  /// For a spawned process: opens the mailbox at which its parent asks for surveys.
  Result<StrongRefPtr> open_inbox();

 private:
  void obey(const SurveyRequest& request);
  void add_waits_and_holders(NodeStatus& node);
  NodeStatus look(const SurveyRequest& request, bool is_first);
  void survey_now(const SurveyRequest& asked, bool is_first, Done done);

  Runtime& runtime_;
  Messaging& messaging_;
  Remotes& remotes_;
  ManualStepper& manual_;
};

}  // namespace baton::detail
