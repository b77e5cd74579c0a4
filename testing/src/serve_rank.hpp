#pragma once

#include "testing/src/rank_socket.hpp"

namespace baton::detail {

/// Set in a rank's process, to the descriptor of its socket.
inline constexpr const char* kRankVariable = "BATON_RANK_SOCKET";

/// Whether `main` has called `host_rank`. If not, a new process would run every test again.
bool main_hosts_ranks();

/// Runs the bodies that come over `socket`, until it closes.
void serve_rank(const RankSocket& socket, testing::Placement placement);

}  // namespace baton::detail
