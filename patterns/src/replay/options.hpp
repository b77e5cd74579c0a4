#pragma once

#include "baton/replay.hpp"

namespace baton::detail {

/// Fails with `invalid_argument`, naming the option.
Result<void> check_replay_options(const ReplayOptions& options);

}  // namespace baton::detail
