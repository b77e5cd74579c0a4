#pragma once

#include "baton/replay.hpp"

// A supervisor keeps the requests that a crashed table had not begun. Their callers send the others
// again, which is safe because whatever those had done is lost with the table.

namespace baton::detail::replay {

/// What a table answers once `close` has been called.
Error replay_is_closed();

/// Whether a request to a supervised table has failed only because an incarnation has ended.
/// `is_reply` is false if it was the caller's own wait that failed, as at a shutdown.
bool is_lost_to_a_restart(const AnyRef& table, const Error& failure, bool is_reply);

/// Records that outlast the sending of `records`. Their tensors are frozen, and shared by both.
Value keep_for_a_retry(Value& records);

}  // namespace baton::detail::replay
