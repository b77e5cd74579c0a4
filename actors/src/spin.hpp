#pragma once

#include "baton/detail/function_ref.hpp"

namespace baton::detail {

/// Calls `attempt` until it succeeds, for about as long as sleeping and being woken would take.
/// False when that was not enough.
///
/// Each thread learns from its own waits. Where spinning keeps failing it is skipped, and tried
/// again ever more rarely. Where other threads want the core, it is given to them between attempts.
bool spin_until(FunctionRef<bool()> attempt);

}  // namespace baton::detail
