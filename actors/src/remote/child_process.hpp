#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "baton/down.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// A process that this one started, and has to reap. It leads a process group of its own, so that
/// Ctrl-C reaches only the parent, which decides how its children end.
class ChildProcess {
 public:
  /// How long one that has been told to leave, or has begun to, is given before it is killed.
  static constexpr std::chrono::seconds kGrace{5};

  struct Program {
    std::string path;                    ///< Looked for on the `PATH` unless it has a slash.
    std::vector<std::string> arguments;  ///< From `argv[0]` on.
    std::map<std::string, std::string> environment;  ///< Added to this process's.

    /// Each entry that it starts with, as "NAME=value".
    [[nodiscard]] Result<std::vector<std::string>> whole_environment() const;
  };

  /// Starts `program` with `socket` open under the same number.
  static Result<std::shared_ptr<ChildProcess>> start(const Program& program, const Socket& socket);

  explicit ChildProcess(pid_t pid) : pid_(pid) {}
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Kills and reaps it, if that is still to do.
  ~ChildProcess();

  /// SIGKILL, unless it has been reaped. `cause` will stand in place of the signal.
  void kill(Cause cause);

  /// What its actor said when it ended, which stands unless the process then fails as it leaves.
  void set_last_words(Reason reason);
  [[nodiscard]] std::optional<Reason> last_words();
  /// Kills one that has taken too long to exit. Its last words stand.
  void cut_exit_short();

  /// Why it ended, once it has. Does not wait.
  std::optional<Reason> try_reap();
  /// The same, after waiting up to `patience` and then killing it.
  Reason reap(std::chrono::milliseconds patience);

  /// Readable once it has ended. It is opened only then, to save a descriptor for each child.
  [[nodiscard]] Result<Fd> open_exit_notice() const;

 private:
  std::optional<Reason> collect(int flags);
  [[nodiscard]] Reason explain(std::optional<int> status) const;

  pid_t pid_;
  Generation generation_;
  std::mutex mutex_;
  std::optional<Cause> killed_for_;
  std::optional<Reason> last_words_;
  std::optional<Reason> reaped_;
  bool is_exit_cut_short_ = false;
};

/// The text of the reason of an actor that has drained after SIGTERM, which is no failure of its
/// own.
inline constexpr std::string_view kDrainedText = "it finished its work first";
inline bool has_drained_on_sigterm(const Reason& reason) {
  return reason.cause == Cause::signal && reason.text == kDrainedText;
}

}  // namespace baton::detail
