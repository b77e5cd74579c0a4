#pragma once

#include "actors/src/mailbox/target.hpp"
#include "actors/src/wind_down/survey.hpp"

namespace baton::detail {

/// A node with more mailboxes leaves the idle ones out, unless they matter to the order of stops.
inline constexpr std::size_t kCrowd = 1024;

/// Has the service thread obey `request`, look at this node, and ask its children to do the same.
/// `done` is called once, on any thread. A child that does not answer counts as running.
void start_survey(Core& core, SurveyRequest request, UniqueFunction<void(Survey&&)> done);

/// For a spawned process: opens the mailbox at which its parent asks for surveys.
Result<StrongRefPtr> open_surveyor(Core& core);

}  // namespace baton::detail
