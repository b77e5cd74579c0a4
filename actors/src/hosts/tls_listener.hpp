#pragma once

#include <list>
#include <map>
#include <memory>

#include "actors/src/hosts/handshake.hpp"
#include "actors/src/runtime/runtime.hpp"
#include "transport/src/tls/tcp.hpp"

namespace baton::detail::hosts {

/// The ports at which a node listens, and the callers that have yet to show who they are. Until
/// then one costs a descriptor and its TLS buffers, and reaches nothing else of the node.
class TlsListener {
 public:
  /// One more pushes out the oldest, which calls again if it is a node.
  static constexpr std::size_t kMaxCallers = 64;

  struct Parts {
    Runtime& runtime;
    NetworkThread& network;
    const tls::Credentials& credentials;
    Greeting own;
    UniqueFunction<void(TlsPeer)> on_tls_peer;
  };

  explicit TlsListener(Parts parts) : parts_(std::move(parts)) {}

  void add(Fd listener);
  void close();

 private:
  struct Listening {
    Fd listener;
    bool resuming = false;  // A timer will `accept` again.
  };

  void accept(Listening& listening);
  Result<void> receive(tls::Caller caller);

  Parts parts_;
  std::list<Listening> listening_;
  std::map<std::uint64_t, std::unique_ptr<Handshake>> callers_;  // Oldest first.
  std::uint64_t last_caller_ = 0;
  RefusalLog refusals_ = parts_.runtime.make_refusal_log();
  bool closed_ = false;
};

}  // namespace baton::detail::hosts
