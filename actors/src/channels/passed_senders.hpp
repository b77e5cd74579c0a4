#pragma once

#include <optional>
#include <vector>

#include "actors/src/mailbox/target.hpp"
#include "baton/detail/launch.hpp"

// A sender that is passed again to a restarted actor is not lost with the one that has ended.

namespace baton::detail::channels {

/// Calls `spawn`, and if that succeeds, reports that the senders among its arguments replace those
/// of `predecessor`.
Result<StrongRefPtr> spawn_successor(std::optional<ActorId> predecessor,
                                     FunctionRef<Result<StrongRefPtr>()> spawn);
/// A launch for which each call does that.
Launch passing_senders_again(Launch launch);

/// How `spawn_successor` finds them: this thread has copied a sender, or is encoding arguments.
void note_argument(const StrongRefPtr& sender);
void note_arguments(FunctionRef<void(Writer)> write);

}  // namespace baton::detail::channels
