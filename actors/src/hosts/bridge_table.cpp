#include "actors/src/hosts/bridge_table.hpp"

#include <algorithm>

#include "transport/src/os/shut_down.hpp"

namespace baton::detail::hosts {

BridgeTable::BridgeTable(const NodeParts& node, std::shared_ptr<NetworkThread> network,
                         tls::Credentials credentials)
    : node_(node),
      network_(std::move(network)),
      credentials_(std::move(credentials)),
      own_{.node = node.runtime.id(),
           .pool_bytes = node.runtime.transport().ledger().budget(),
           .lost_after = node.runtime.options().hosts.lost_after.length()},
      listening_({node.runtime, *network_, credentials_, own_,
                  [this](TlsPeer tls_peer) { on_called(std::move(tls_peer)); }}) {}

void BridgeTable::call(const std::string& address, std::vector<IpAddress> endpoints,
                       OnAnswer on_answer) {
  if (closed_) return on_answer(shut_down());
  const auto known = answered_.find(address);
  if (known != answered_.end() && !known->second->is_closed()) return on_answer(known->second);
  if (endpoints.empty() && !calls_.contains(address)) return on_answer(nullptr);
  const auto [entry, is_new] = calls_.try_emplace(address);
  entry->second.waiting.push_back(std::move(on_answer));
  if (!is_new) return;
  entry->second.untried = std::move(endpoints);
  try_next(address, {ErrorKind::not_found, "the host has no address"});
}

void BridgeTable::try_next(const std::string& address, Error failure) {
  Call& pending = calls_.at(address);
  while (!pending.untried.empty()) {
    auto handshake = dial(address, pending.untried.front());
    pending.untried.erase(pending.untried.begin());
    if (handshake.is_ok()) {
      pending.handshake = *std::move(handshake);
      return;
    }
    failure = std::move(handshake).error();
  }
  finish_call(address, failure);
}

Result<std::unique_ptr<Handshake>> BridgeTable::dial(const std::string& address,
                                                     const IpAddress& to) {
  constexpr auto kSide = tls::Stream::Side::caller;
  auto stream = BATON_TRY(tls::Stream::open(credentials_, BATON_TRY(tls::dial(to)), kSide));
  return Handshake::begin(
      *network_, {.stream = std::move(stream), .side = kSide, .where = to.in_numbers().to_text()},
      own_, [this, address](Result<TlsPeer> tls_peer) {
        if (tls_peer.is_ok()) return finish_call(address, on_answered(*std::move(tls_peer)));
        const Error& error = tls_peer.error();
        if (error.kind() != ErrorKind::closed && error.kind() != ErrorKind::timed_out) {
          return finish_call(address, error);
        }
        try_next(address, {ErrorKind::not_found, "nobody listens at " + error.message()});
      });
}

void BridgeTable::finish_call(const std::string& address,
                              const Result<std::shared_ptr<Target>>& answer) {
  if (answer.is_ok()) answered_[address] = *answer;
  const auto over = calls_.extract(address);
  for (const OnAnswer& on_answer : over.mapped().waiting) on_answer(answer);
}

Result<std::shared_ptr<Target>> BridgeTable::on_answered(TlsPeer tls_peer) {
  if (tls_peer.peer.node == own_.node) return BATON_TRY(node_.directory.get());
  if (const auto known = bridges_.find(tls_peer.peer.node); known != bridges_.end()) {
    if (auto directory = known->second.bridge->directory()) return directory;
    return Error(ErrorKind::closed, "the node there is shutting down");
  }
  BATON_TRY(greet(*tls_peer.stream, own_));
  return add_bridge(std::move(tls_peer));
}

void BridgeTable::on_called(TlsPeer tls_peer) {
  // A node calls a second time only if it has given up its first bridge.
  const auto [first, last] = bridges_.equal_range(tls_peer.peer.node);
  const auto stale = std::find_if(
      first, last, [&](const auto& entry) { return entry.second.side == tls_peer.side; });
  if (stale != last) stale->second.bridge->end("the node at " + tls_peer.where + " lost this one");

  const auto added = add_bridge(std::move(tls_peer));
  if (added.is_err() && added.error().kind() != ErrorKind::closed) {
    node_.runtime.log(LogLevel::error, added.error().context("a caller was not let in").message());
  }
}

Result<std::shared_ptr<Target>> BridgeTable::add_bridge(TlsPeer tls_peer) {
  const Fd& socket = tls_peer.stream->socket();
  const auto bridge =
      std::make_shared<Bridge>(Bridge::Parts{.node = node_,
                                             .network = network_,
                                             .stream = std::move(tls_peer.stream),
                                             .peer = tls_peer.peer,
                                             .where = std::move(tls_peer.where),
                                             .on_end = [this, &socket](const Bridge& ended) {
                                               network_->unwatch(socket);
                                               remove_bridge(ended);
                                             }});
  bridges_.emplace(tls_peer.peer.node, Entry{bridge, tls_peer.side});
  ++bridge_count_;
  auto opened = network_->watch(socket, [bridge] { bridge->pump(); });
  if (opened.is_ok()) opened = bridge->open();
  if (opened.is_ok()) return bridge->directory();
  bridge->end(opened.error().message());
  return opened.error();
}

void BridgeTable::remove_bridge(const Bridge& bridge) {
  std::erase_if(bridges_, [&](const auto& entry) { return entry.second.bridge.get() == &bridge; });
  std::erase_if(answered_, [](const auto& entry) { return entry.second->is_closed(); });
  --bridge_count_;
  if (closed_ && bridges_.empty()) network_->quit();
}

void BridgeTable::close() {
  closed_ = true;
  listening_.close();
  while (!calls_.empty()) finish_call(std::string(calls_.begin()->first), shut_down());
  answered_.clear();
  for (const auto& [id, entry] : bridges_) entry.bridge->leave();
  if (bridges_.empty()) network_->quit();
}

}  // namespace baton::detail::hosts
