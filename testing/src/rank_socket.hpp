#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "baton/down.hpp"
#include "baton/testing/ranks.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// What a test and one of its ranks tell each other. Both run one program, so it travels as bytes.
struct RankMessage {
  static constexpr std::size_t kMaxTextBytes = 64 * 1024;

  enum class Kind : std::uint8_t {
    // To a rank.
    run,          ///< With a `job`, the `file` of the body's module and a `socket` for a link.
    clean_up,     ///< Every body has returned.
    show_stacks,  ///< Only for a process.
    // From a rank.
    finding,  ///< A GoogleTest result of the type `severity`, at `file` and `line`.
    log,
    returned,
    clean,
    stacks,
  };

  struct Job {
    int rank = 0;
    testing::RankOptions options;
    std::uintptr_t body = 0;  ///< An offset in its module.
    ActorId coordinator;
  };

  Kind kind = Kind::run;
  Job job;
  int severity = 0;
  int line = -1;
  std::string file;
  std::string text;  ///< What is past `kMaxTextBytes` is lost.
  Socket socket;
};

/// One end of the socket between a test and a rank. It needs no node, so it works when the rank's
/// is stuck. Any thread may send.
class RankSocket {
 public:
  explicit RankSocket(Socket socket) : socket_(std::move(socket)) {}

  /// Waits for room. The message is lost if the other end is gone, which `receive` tells.
  void send(const RankMessage& message) const;

  /// Empty if `deadline` passes first, and `closed` after the last message.
  [[nodiscard]] Result<std::optional<RankMessage>> receive(Deadline deadline) const;

  [[nodiscard]] const Socket& get() const noexcept { return socket_; }

 private:
  Socket socket_;
};

}  // namespace baton::detail
