#pragma once

#include <string>
#include <vector>

#include "baton/replay.hpp"
#include "baton/supervisor.hpp"

namespace baton::detail::replay {

/// For `Replay::supervise`. With a `command`, that is the program that hosts the table.
Result<Replay> supervise_table(const Supervisor& supervisor, const ReplayOptions& options,
                               const ReplayFile& file, ChildOptions child,
                               std::vector<std::string> command);

}  // namespace baton::detail::replay
