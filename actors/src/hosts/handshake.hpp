#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "actors/src/hosts/network_thread.hpp"
#include "baton/result.hpp"
#include "transport/src/peer/packet.hpp"
#include "transport/src/tls/stream.hpp"

namespace baton::detail::hosts {

/// What each end says first. `Greeting` in hosts.capnp describes the fields.
struct Greeting {
  using Bytes = std::array<std::byte, 256>;

  static constexpr std::chrono::milliseconds kLeastLostAfter{100};

  /// `malformed` for what is no greeting. `refused`, with both versions, for another protocol's.
  static Result<Greeting> from_bytes(const Bytes& bytes);
  [[nodiscard]] Bytes to_bytes() const;

  std::uint32_t version = Packet::kVersion;
  NodeId node = 0;
  std::uint64_t pool_bytes = 0;
  std::chrono::nanoseconds lost_after = kLeastLostAfter;
};

/// A connection on which both ends have shown their credentials, and the other has greeted.
struct TlsPeer {
  std::unique_ptr<tls::Stream> stream;
  tls::Stream::Side side{};
  Greeting peer;
  std::string where;  ///< The other end's address and port.
};

/// Takes a new connection through TLS and the greetings. A caller's own greeting is left to its
/// user, who may turn out to have a bridge to that node already. Destroying it hangs up.
class Handshake {
 public:
  static constexpr std::chrono::seconds kPatience{5};

  /// Called once, and may destroy the handshake. It is `timed_out` after `kPatience`, and otherwise
  /// fails as the stream and `Greeting::from_bytes` do.
  using OnEnd = UniqueFunction<void(Result<TlsPeer>)>;

  /// `tls_peer` has all but the peer.
  static Result<std::unique_ptr<Handshake>> begin(NetworkThread& network, TlsPeer tls_peer,
                                                  Greeting own, OnEnd on_end);

  Handshake(NetworkThread& network, TlsPeer tls_peer, Greeting own, OnEnd on_end)
      : network_(network), tls_peer_(std::move(tls_peer)), own_(own), on_end_(std::move(on_end)) {}
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;
  ~Handshake();

 private:
  void on_event();
  /// True once the other end's greeting is whole.
  Result<bool> advance();
  void finish(Result<Greeting> peer);

  NetworkThread& network_;
  TlsPeer tls_peer_;
  Greeting own_;
  OnEnd on_end_;
  Timers::Key deadline_;
  bool is_secure_ = false;
  Greeting::Bytes heard_{};
  std::size_t heard_count_ = 0;
};

/// The first thing to write, for which a socket always has room.
Result<void> greet(tls::Stream& stream, const Greeting& own);

}  // namespace baton::detail::hosts
