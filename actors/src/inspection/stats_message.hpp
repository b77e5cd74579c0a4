#pragma once

#include "baton/message.hpp"
#include "baton/stats.hpp"

namespace baton {

BATON_MESSAGE(Stats, live_blocks, live_bytes, peak_bytes, pool_bytes, borrowed_blocks, pinned_bytes,
              bytes_copied, bytes_staged, messages_dropped, messages_lost, asks_expired,
              failures_unread, actors, blocked_actors, stalled_actors, deadlocks, peers, restarts,
              hosts)

}  // namespace baton
