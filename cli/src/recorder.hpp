#pragma once

#include <csignal>
#include <cstdint>
#include <map>
#include <optional>

#include "cli/src/attachment.hpp"
#include "cli/src/recording.hpp"
#include "transport/src/peer/address.hpp"

namespace baton::cli {

/// Has the nodes of a scope write into a log, those that start later too. They stop when this is
/// destroyed or its process dies. While it exists, Ctrl-C and the like only end `run_until`.
class Recorder {
 public:
  /// Waits for the nodes that are running to begin. Throws if one of them refuses.
  Recorder(Scope scope, std::uint64_t memory_bytes);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  [[nodiscard]] std::size_t node_count() const;

  /// Returns earlier on a signal, once the log is full, or once the scope's processes have ended.
  void run_until(detail::Deadline deadline);
  [[nodiscard]] Recording finish() &&;

 private:
  void add(Attachment attachment);
  void accept_new_nodes();
  /// Deals with what happens until `deadline`, or with the first of it.
  void step(detail::Deadline deadline);
  /// False once the connection is over.
  bool read_from(Recording::Node& node, const detail::Socket& socket);
  [[nodiscard]] bool awaits_answers() const;
  [[nodiscard]] bool has_scope_ended() const;

  Scope scope_;
  detail::Fd memory_;
  Recording recording_;
  std::optional<detail::Listener> listener_;
  std::map<std::size_t, detail::Socket> sockets_;  // By index in the recording's nodes.
  sigset_t signals_{};
  detail::Fd signal_queue_;
  bool is_interrupted_ = false;
};

}  // namespace baton::cli
