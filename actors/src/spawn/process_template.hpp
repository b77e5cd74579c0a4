#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "actors/src/runtime/runtime.hpp"
#include "actors/src/spawn/placement.hpp"

// A template is a child that loads slow code once, and then forks copies of itself as children of
// this process. It is the first copy's program, with `kVariable` in place of the `ChildConfig`.
//
// A request is a file of fields that each end in a zero byte: the cores, the NUMA node, and each
// entry of the environment.
//
//   To the template, with descriptors            Its answer
//   "load": its own request, what to load        "ready", "failed", or "unsafe" and why
//   "fork": a request, its socket, a socket      on that last socket, a pid, "stale" (its code has
//           for the answer                       changed on disk), or "afresh" and why

namespace baton::detail {

/// The parent's side of one, whose process starts when it is needed and ends with this object. Any
/// thread may use it.
class ProcessTemplate {
 public:
  /// The template's socket, and its parent's pid.
  static constexpr const char* kVariable = "BATON_TEMPLATE";

  struct Request {
    Runtime& runtime;
    const std::string& name;     ///< For the log.
    const std::string& preload;  ///< What to load, in the program's own terms.
    const ChildProcess::Program& program;
    const Placement& placement;
    const Socket& socket;
    Deadline deadline;
  };

  /// As `Placement::start`, which it falls back on whenever a fork could differ from that.
  Result<std::shared_ptr<ChildProcess>> start(const Request& request);

 private:
  /// What a fresh child would inherit beside its environment: the folder and the standard streams.
  using Surroundings = std::array<std::pair<dev_t, ino_t>, 4>;
  static Surroundings surroundings();

  /// Null if the child has to start afresh.
  Result<std::shared_ptr<ChildProcess>> try_fork(const Request& request);
  Result<void> load(const Request& request, const Fd& description);
  Result<std::shared_ptr<ChildProcess>> fork(const Request& request, const Fd& description);
  void explain(const Request& request, std::string_view why);

  Generation generation_;
  std::timed_mutex mutex_;
  Socket control_;
  std::shared_ptr<ChildProcess> process_;
  Surroundings surroundings_{};
  /// What was asked for before this starts afresh, rather than each trying the same load in turn.
  Deadline unusable_until_;
  bool has_explained_ = false;
};

/// As `fork`, in a process with one thread, but the copy is a child of this process's parent, which
/// so learns how it ends and is its parent whatever becomes of this one. Handlers of
/// `pthread_atfork` do not run. `unsupported` if the kernel or the C library rules it out.
Result<pid_t> fork_sibling();

}  // namespace baton::detail
