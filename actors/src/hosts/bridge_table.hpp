#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "actors/src/hosts/bridge.hpp"
#include "actors/src/hosts/tls_listener.hpp"

namespace baton::detail::hosts {

/// A node's bridges, and the calls and callers that may become one. A node that it has a bridge to
/// is reached over that one, whichever end called and at whichever address.
class BridgeTable {
 public:
  /// Gets the directory of the node that was called, or why it was not reached: `not_found` if
  /// nobody answered.
  using OnAnswer = UniqueFunction<void(const Result<std::shared_ptr<Target>>&)>;

  BridgeTable(const NodeParts& node, std::shared_ptr<NetworkThread> network,
              tls::Credentials credentials);

  // Any thread may call these two.
  [[nodiscard]] NetworkThread& network() const noexcept { return *network_; }
  [[nodiscard]] std::uint64_t bridge_count() const noexcept { return bridge_count_; }

  void listen(Fd listener) { listening_.add(std::move(listener)); }

  /// Tries the endpoints of `address` in turn, unless that has been done or is being done. If it
  /// would have to and none are given, the answer is null.
  void call(const std::string& address, std::vector<IpAddress> endpoints, OnAnswer on_answer);

  /// Has every bridge leave, and the network quit after the last.
  void close();

 private:
  struct Call {
    std::vector<IpAddress> untried;
    std::unique_ptr<Handshake> handshake;
    std::vector<OnAnswer> waiting;
  };

  struct Entry {
    std::shared_ptr<Bridge> bridge;
    tls::Stream::Side side{};
  };

  void try_next(const std::string& address, Error failure);
  Result<std::unique_ptr<Handshake>> dial(const std::string& address, const IpAddress& to);
  void finish_call(const std::string& address, const Result<std::shared_ptr<Target>>& answer);
  Result<std::shared_ptr<Target>> on_answered(TlsPeer tls_peer);
  void on_called(TlsPeer tls_peer);
  Result<std::shared_ptr<Target>> add_bridge(TlsPeer tls_peer);
  void remove_bridge(const Bridge& bridge);

  NodeParts node_;
  std::shared_ptr<NetworkThread> network_;
  tls::Credentials credentials_;
  Greeting own_;
  TlsListener listening_;
  std::map<std::string, Call> calls_;
  std::map<std::string, std::shared_ptr<Target>> answered_;  // Directories, by address.
  std::multimap<NodeId, Entry> bridges_;                     // Two, if both nodes called at once.
  std::atomic<std::uint64_t> bridge_count_{0};
  bool closed_ = false;
};

}  // namespace baton::detail::hosts
