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

  void add(Fd listener) {
    if (closed_) return;
    Listening& listening = listening_.emplace_back(Listening{std::move(listener)});
    const auto watched =
        parts_.network.watch(listening.listener, [this, &listening] { accept(listening); });
    if (watched.is_err()) refusals_.add(watched.error());
  }

  void close() {
    closed_ = true;
    for (const Listening& listening : listening_) parts_.network.unwatch(listening.listener);
    listening_.clear();
    callers_.clear();
  }

 private:
  /// Callers are let in this many at a time, with a pause in between. That bounds the share of the
  /// thread which strangers can have, and gives a node time for its handshake before it is pushed
  /// out.
  static constexpr int kCallersAtATime = 8;
  static constexpr std::chrono::milliseconds kPauseBetweenCallers{10};

  struct Listening {
    Fd listener;
    bool resuming = false;  // A timer will `accept` again.
  };

  void accept(Listening& listening) {
    if (listening.resuming) return;
    for (int count = 0; count < kCallersAtATime; ++count) {
      auto caller = tls::accept(listening.listener);
      if (caller.is_ok() && !*caller) {
        if (count == 0) return;
        break;
      }
      const auto received = caller.is_ok() ? receive(**std::move(caller)) : caller.error();
      if (received.is_err()) refusals_.add(received.error());
    }
    listening.resuming = true;
    parts_.network.timers().after(kPauseBetweenCallers, [this, &listening] {
      if (closed_) return;
      listening.resuming = false;
      accept(listening);
    });
  }

  Result<void> receive(tls::Caller caller) {
    if (callers_.size() == kMaxCallers) callers_.erase(callers_.begin());
    constexpr auto kSide = tls::Stream::Side::listener;
    auto stream = BATON_TRY(tls::Stream::open(parts_.credentials, std::move(caller.socket), kSide));
    const auto id = ++last_caller_;
    auto handshake = BATON_TRY(Handshake::begin(
        parts_.network,
        {.stream = std::move(stream), .side = kSide, .where = caller.from.in_numbers().to_text()},
        parts_.own, [this, id](Result<TlsPeer> tls_peer) {
          callers_.erase(id);
          if (tls_peer.is_ok()) return parts_.on_tls_peer(*std::move(tls_peer));
          if (tls_peer.error().kind() != ErrorKind::closed) refusals_.add(tls_peer.error());
        }));
    callers_.emplace(id, std::move(handshake));
    return {};
  }

  Parts parts_;
  std::list<Listening> listening_;
  std::map<std::uint64_t, std::unique_ptr<Handshake>> callers_;  // Oldest first.
  std::uint64_t last_caller_ = 0;
  RefusalLog refusals_ = parts_.runtime.make_refusal_log();
  bool closed_ = false;
};

}  // namespace baton::detail::hosts
