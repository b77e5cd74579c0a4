#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "actors/src/runtime/runtime.hpp"
#include "transport/src/peer/address.hpp"

namespace baton::detail {

/// The addresses at which a node listens, and the callers that have yet to speak. The service
/// thread answers them and waits for none. A caller that is dropped too soon simply calls again.
class UnixListener : public std::enable_shared_from_this<UnixListener> {
 public:
  static constexpr std::size_t kMaxAddresses = 16;
  /// One more silent caller pushes out the oldest.
  static constexpr std::size_t kMaxCallers = 32;
  static constexpr std::chrono::seconds kCallerPatience{1};

  explicit UnixListener(Runtime& runtime) : runtime_(runtime) {}

  Result<void> listen(std::string_view address);
  /// Where an importer can call: at a name that only this node uses, then at its socket files.
  Result<std::vector<std::string>> export_addresses();
  void close();

 private:
  struct Listening {
    Listener listener;
    ServiceThread::Watch watch;
    bool resuming = false;  // A timer will `accept` again.
  };

  struct Caller {
    Socket socket;
    ServiceThread::Watch watch;
    Timers::Key deadline;
  };

  using Step = void (UnixListener::*)(std::uint64_t);

  /// A callback that takes `step` under the lock, unless the listener has closed by then.
  UniqueFunction<void()> later(Step step, std::uint64_t id);

  // These need the lock.
  Result<void> open(std::string_view address);
  void accept(std::uint64_t listening);
  void resume(std::uint64_t listening);
  void receive(Socket socket);
  /// False while the caller has not spoken.
  bool answer(const Socket& socket);
  void hear(std::uint64_t caller);
  void dismiss(std::uint64_t caller);

  Runtime& runtime_;
  std::mutex mutex_;
  std::map<std::uint64_t, Listening> listening_;
  std::map<std::uint64_t, Caller> callers_;  // Oldest first.
  std::uint64_t last_id_ = 0;
  std::string private_address_;
  RefusalLog refusals_ = runtime_.make_refusal_log();
  bool closed_ = false;
};

}  // namespace baton::detail
