#pragma once

#include "testing/src/line.hpp"

namespace baton::detail {

/// Set in a rank's process, to the descriptor of its line.
inline constexpr const char* kRankVariable = "BATON_RANK_LINE";

/// Whether `main` has called `host_rank`. If not, a new process would run every test again.
bool main_hosts_ranks();

/// Runs the bodies that come over `line`, until it closes.
void serve_rank(const Line& line, testing::Placement placement);

}  // namespace baton::detail
