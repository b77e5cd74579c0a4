#pragma once

#include <vector>

#include "actors/src/mailbox/probe.hpp"

namespace baton::detail {

class Actor;

/// Of the `waits` of an actor that handles several messages at once, those that hold up the last
/// member of `path`. With no path, those that a probe is to start from.
///
/// A message in the mailbox needs only one slot, so it is held up if all are taken and every
/// handler waits. A message in hand is held up by its own handler alone.
std::vector<ListedWait> holding_waits(Actor& actor, std::vector<ListedWait> waits,
                                      const std::vector<Hop>& path);

}  // namespace baton::detail
