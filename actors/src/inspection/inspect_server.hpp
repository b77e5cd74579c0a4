#pragma once

#include <optional>

#include "actors/src/inspection/snapshot.hpp"
#include "actors/src/inspection/watchers.hpp"
#include "actors/src/runtime/runtime.hpp"
#include "transport/src/peer/address.hpp"

namespace baton::detail {

/// Where the `baton` command looks into a node. The service thread gives each caller of this user
/// a snapshot, which fits the socket's buffer, and hangs up. It reads nothing and keeps nothing, so
/// no caller can hold it up, and it rests between snapshots, so none can keep it busy. Only a
/// caller that comes to stay is kept, by `Watchers`.
class InspectServer {
 public:
  /// With the value 0, a process's nodes have none.
  static constexpr const char* kVariable = "BATON_INSPECT";

  InspectServer(Runtime& runtime, UniqueFunction<Snapshot()> observe)
      : runtime_(runtime), observe_(std::move(observe)) {}

  /// Before the service thread starts. A failure is only logged: the node can do without.
  void open();
  /// After it has stopped.
  void close();

  /// The caller's side. `timed_out` at `deadline`, and `closed` if the node hung up unasked.
  static Result<Snapshot> await_answer(const Socket& socket, Deadline deadline);

 private:
  Result<void> listen();
  void on_call();
  /// False if some may be left.
  bool answer_callers();

  Runtime& runtime_;
  UniqueFunction<Snapshot()> observe_;
  Watchers watchers_{runtime_};
  std::optional<Listener> listener_;
  ServiceThread::Watch watch_;
  Deadline rested_at_;
  bool will_resume_ = false;
};

}  // namespace baton::detail
