#pragma once

#include <cstddef>
#include <vector>

#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

enum class OnFailure : std::uint8_t {
  go_on,
  /// The others' waits fail, and those that fail give the error of the first.
  interrupt_others,
};

/// Calls `start` for each index below `count`, each on a thread of its own, and waits for all. What
/// a call throws is its error. If the caller's actor is killed, their waits fail as its own would.
std::vector<Result<void>> start_side_by_side(Runtime& runtime, std::size_t count,
                                             OnFailure on_failure,
                                             FunctionRef<Result<void>(std::size_t)> start);

}  // namespace baton::detail
