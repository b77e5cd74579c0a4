#pragma once

#include "actors/src/inspection/snapshot.hpp"
#include "actors/src/mailbox/messaging.hpp"
#include "baton/stats.hpp"

namespace baton::detail {

class Pools;

/// The node as it is now, with what matters most first in each list. It takes only locks under
/// which no user code runs, so a stuck handler does not delay it.
Snapshot observe(Messaging& messaging, Pools& pools, const Stats& stats);

}  // namespace baton::detail
