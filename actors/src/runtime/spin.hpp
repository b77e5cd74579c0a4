#pragma once

#include <cstdint>

#include "baton/detail/function_ref.hpp"
#include "transport/src/os/cpu_limits.hpp"

namespace baton::detail {

/// A patient thread does not take turns on a core with others: it sleeps instead.
enum class Haste : std::uint8_t { eager, patient };

/// Calls `attempt` until it succeeds, for about as long as sleeping and being woken would take.
/// False when that was not enough.
///
/// Each thread learns from its own waits. Where spinning keeps failing it is skipped, and tried
/// again ever more rarely. Where other threads want the core, it is given to them between attempts.
/// Where the CPU quota is scarce, a thread spins only while that costs less time than sleeping.
bool spin_until(FunctionRef<bool()> attempt, CpuLimits& limits, Haste haste = Haste::eager);

}  // namespace baton::detail
