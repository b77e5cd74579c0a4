#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/time.hpp"

namespace baton {

enum class LogLevel : std::uint8_t { info = 0, warning = 1, error = 2 };

/// How a node's GPU tensors reach other processes. docs/gpu.md compares the ways.
enum class GpuSharing : std::uint8_t {
  best = 0,     ///< The first of virtual memory, `classic` and `staging` that the GPU can do.
  classic = 1,  ///< Classic CUDA IPC handles, whose memory does not outlive its owner.
  staging = 2,  ///< Copies through pinned host memory, which are counted.
};

struct GpuOptions {
  /// The most that a node's pool may take of each GPU. With 0, all that the GPU has.
  std::uint64_t pool_bytes = 0;
  GpuSharing sharing = GpuSharing::best;
};

/// How a node deals with nodes on other hosts. Spawned processes inherit it. See docs/hosts.md.
struct HostOptions {
  /// A folder from `make_credentials`. If empty, the one that `BATON_CREDENTIALS` names.
  std::string credentials;

  /// A node from which nothing comes for this long is lost. At least 100 ms.
  Timeout lost_after = std::chrono::seconds(10);

  /// Lets Python load pickles from other hosts, which can run any code.
  bool unpickle = false;
};

struct NodeOptions {
  static constexpr std::uint32_t kMaxThreads = 1024;

  /// Workers, which all actors without a dedicated thread share. With 0, one a core, up to 16.
  std::uint32_t threads = 0;

  /// The most that this node's tensors may take. It costs nothing until it is used. With 0, half
  /// of the memory that the machine, or the process's cgroup, has.
  std::uint64_t pool_bytes = 0;

  /// Told of what no caller can be told: a failed actor, a lost link, a dropped message. It hears
  /// from spawned processes too. It is called on any of the node's threads, one call at a time,
  /// and must be quick and not use the node. Without it, the node says nothing.
  std::function<void(LogLevel, std::string_view)> on_log;

  /// An actor on this host that has messages from this node and finishes none of them for this long
  /// is reported as stalled: to its monitors, in the log and in the stats. A wait that is likely,
  /// but not proved, to be a deadlock is logged after this long too.
  Timeout stall_after = std::chrono::seconds(10);

  /// Other users who may be peers. A peer can write to all of this node's shared memory.
  std::vector<uid_t> trusted_users;

  GpuOptions gpu;

  /// Whether the `baton` command of this user can see the node, and the processes that it spawns.
  /// `BATON_INSPECT=0` in the environment turns that off too.
  bool inspectable = true;

  HostOptions hosts;

  /// How long `shutdown` waits for a handler, or for backlogs that do not shrink, before it gives
  /// up and logs that. Spawned processes inherit it.
  Timeout stop_timeout = std::chrono::seconds(30);
};

/// What a full mailbox does with one more message.
enum class Overflow : std::uint8_t {
  wait = 0,         ///< The sender waits for room, as long as it chooses to.
  refuse = 1,       ///< The send fails at once with `full`.
  drop_oldest = 2,  ///< The oldest message makes way, and is counted in the stats.
};

struct SpawnOptions {
  static constexpr std::uint32_t kMaxMailbox = 1U << 30;
  static constexpr std::uint32_t kMaxConcurrency = 1U << 20;
  static constexpr std::size_t kMaxNameBytes = 200;

  /// For errors, logs and `Down`. If empty, the name of the actor's type.
  std::string name;

  /// How many messages from each sending node may wait: from 1 to `kMaxMailbox`.
  std::uint32_t mailbox = 256;
  Overflow overflow = Overflow::wait;

  /// Gives the actor a thread of its own, on which it may block.
  bool dedicated_thread = false;

  /// How many messages may be in hand at once: from 1 to `kMaxConcurrency`. Coroutine handlers then
  /// interleave wherever they wait.
  std::uint32_t max_concurrency = 1;

  /// What `member_rank` gives in the actor. A pool sets it for its members.
  std::uint32_t rank = 0;

  /// The program to run, whose `main` calls `host`. If empty, this one. This option and those
  /// below concern an actor in a process of its own.
  std::string executable;
  /// Added to this process's environment.
  std::map<std::string, std::string> environment;
  /// As in `NodeOptions`, for the child's node.
  std::uint32_t threads = 1;
  std::uint64_t pool_bytes = 0;
  GpuOptions gpu;
  /// How long the program may take to reach `host` and construct the actor.
  Timeout start_timeout = std::chrono::seconds(60);
  /// Kills the process, with the cause `stalled`, once it has been stopped or stuck in one handler
  /// for this long. Setting it has the node check on the process, even when both are idle.
  Timeout kill_when_stalled_for = Timeout::never();

  /// The cores that all its threads run on, from among this process's. If empty, all of those.
  /// This option and the next two fail the spawn with `invalid_argument` if they name what this
  /// process may not use. See docs/placement.md.
  std::vector<std::uint32_t> cores;
  /// The NUMA node that its memory and its pool come from, while that has room. Without `cores`,
  /// it also runs on that node's.
  std::optional<std::uint32_t> numa_node;
  /// The GPUs that it sees, by their indices in this process. An empty vector hides all.
  std::optional<std::vector<std::uint32_t>> gpus;
  /// Threads for OpenMP, MKL, OpenBLAS, PyTorch and the like. With 0, what the user has set in the
  /// environment, or else one for each of `cores`, or else 1.
  std::uint32_t math_threads = 0;
};

}  // namespace baton
