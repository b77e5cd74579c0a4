#pragma once

#include <cstdint>

#include "baton/detail/fd.hpp"
#include "baton/detail/function_ref.hpp"

namespace baton::detail {

/// Tells a spinning thread how the machine's other cores are doing.
class CpuLoad {
 public:
  CpuLoad();

  /// Whether more threads can run than there are cores; false if that is unknown. A system call.
  [[nodiscard]] bool are_oversubscribed() const noexcept;

 private:
  Fd load_;
  unsigned online_;
};

/// A patient thread does not take turns on a core with others: it sleeps instead.
enum class Haste : std::uint8_t { eager, patient };

/// Calls `attempt` until it succeeds, for about as long as sleeping and being woken would take.
/// False when that was not enough.
///
/// Each thread learns from its own waits. Where spinning keeps failing it is skipped, and tried
/// again ever more rarely. Where other threads want the core, it is given to them between attempts.
///
/// The kernel takes a spinning thread for a busy one, and may leave it a whole core while two that
/// have work share another. With `cpu_load`, the thread gives up early where that could be so.
bool spin_until(FunctionRef<bool()> attempt, const CpuLoad* cpu_load = nullptr,
                Haste haste = Haste::eager);

}  // namespace baton::detail
