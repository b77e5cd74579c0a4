#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "actors/src/remote/child_process.hpp"
#include "baton/options.hpp"

namespace baton::detail {

/// Where a process runs and takes memory. Linux keeps both for each thread, which hands them on to
/// the threads and processes that it starts.
struct Placement {
  std::vector<std::uint32_t> cores;  ///< If empty, those of the thread that starts it.
  std::optional<std::uint32_t> numa_node;

  /// `invalid_argument`, naming it, for a core or node that this process may not use. A restart
  /// keeps its cores even if this process has since been confined to others.
  static Result<Placement> of(const SpawnOptions& options, bool is_restart);

  [[nodiscard]] Result<void> apply_to_this_thread() const;
  /// As `ChildProcess::start`, placed from its first instruction.
  [[nodiscard]] Result<std::shared_ptr<ChildProcess>> start(const ChildProcess::Program& program,
                                                            const Socket& socket) const;
};

/// Those that a thread of this process may run on: with 0, the calling one.
std::vector<std::uint32_t> cores_of_thread(pid_t thread);

/// `invalid_argument` if `options` place an actor that is to have no process of its own.
Result<void> check_is_unplaced(const SpawnOptions& options);

/// Has the pages of a pool come from the NUMA node that this thread prefers, if it prefers one.
/// They would otherwise follow the policy of whichever process first touches them.
void place_shared_memory(const Fd& memory) noexcept;

}  // namespace baton::detail
