#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <string>

#include "actors/src/inspection/inspect_address.hpp"
#include "actors/src/runtime/recording.hpp"
#include "actors/src/runtime/runtime.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// The connections that `baton top` and `baton trace` keep to one node. While there is one, the
/// process times its methods. Over one a recorder may send a `Request`, with the memory of a
/// `TraceLog`, and gets an `Answer`. The hang-up ends both, however the command has ended.
class Watchers {
 public:
  /// How many can listen for new nodes at a time. Each new node tries all their addresses.
  static constexpr int kRecorders = 4;

  static constexpr std::uint64_t kVersion = 0x7472'6163'6500'0001;  ///< No snapshot begins so.

  struct Request {
    std::uint32_t process = 0;  ///< For its events.
  };
  struct Answer {
    std::uint64_t version = kVersion;
    NodeId node = 0;
    std::array<char, 248> refusal{};  ///< Empty if it records.
  };

  explicit Watchers(Runtime& runtime) : runtime_(runtime) {}

  static std::string recorder_address(int index);
  /// The command's side. A watcher's socket has a name, by which the node tells it from a caller
  /// that wants a snapshot without having to read from either. Errors are as for `connect_to`.
  static Result<Socket> connect(const InspectAddress& address);
  [[nodiscard]] static bool is_watcher(const Socket& caller) noexcept;

  /// Before the service thread starts: offers the node to the recorders that are listening, and
  /// waits a moment for them, so that its first handlers are not missed.
  void call_recorders();
  /// On the service thread.
  void add(Socket socket);
  /// After that has stopped.
  void close() { watchers_.clear(); }

 private:
  struct Watcher {
    Socket socket;
    ServiceThread::Watch watch;
    tracing::Subscription subscription;
  };

  void serve(std::list<Watcher>::iterator watcher);

  Runtime& runtime_;
  std::list<Watcher> watchers_;
};

}  // namespace baton::detail
