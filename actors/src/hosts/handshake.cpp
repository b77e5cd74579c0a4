#include "actors/src/hosts/handshake.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "serialization/src/frame.hpp"

namespace baton::detail::hosts {

Greeting::Bytes Greeting::to_bytes() const {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<schema::Greeting>();
  root.setVersion(version);
  root.setNode(node);
  root.setPoolBytes(pool_bytes);
  root.setLostAfterNs(lost_after.count());
  const auto words = capnp::messageToFlatArray(message);
  Bytes bytes{};
  std::ranges::copy(std::as_bytes(std::span(words.begin(), words.size())), bytes.begin());
  return bytes;
}

Result<Greeting> Greeting::from_bytes(const Bytes& bytes) {
  std::array<capnp::word, sizeof(Bytes) / sizeof(capnp::word)> words{};
  std::memcpy(static_cast<void*>(words.data()), bytes.data(), bytes.size());
  return guarded([&]() -> Result<Greeting> {
    capnp::FlatArrayMessageReader message(kj::arrayPtr(words.data(), words.size()),
                                          reader_options(words.size()));
    const auto root = message.getRoot<schema::Greeting>();
    BATON_TRY(check_version(root.getVersion()));
    const std::chrono::nanoseconds patience(static_cast<std::int64_t>(root.getLostAfterNs()));
    if (root.getNode() == 0 || patience < kLeastLostAfter) {
      return malformed("a greeting says what cannot be");
    }
    return Greeting{
        .node = root.getNode(), .pool_bytes = root.getPoolBytes(), .lost_after = patience};
  });
}

Result<void> greet(tls::Stream& stream, const Greeting& own) {
  const auto bytes = own.to_bytes();
  if (BATON_TRY(stream.write(bytes)) == bytes.size()) return {};
  return Error(ErrorKind::closed, "the connection has no room for a greeting");
}

Result<std::unique_ptr<Handshake>> Handshake::begin(NetworkThread& network, TlsPeer tls_peer,
                                                    Greeting own, OnEnd on_end) {
  auto made = std::make_unique<Handshake>(network, std::move(tls_peer), own, std::move(on_end));
  Handshake& self = *made;
  BATON_TRY(network.watch(self.tls_peer_.stream->socket(), [&self] { self.on_event(); }));
  self.deadline_ = network.timers().after(kPatience, [&self] {
    self.finish(Error(ErrorKind::timed_out,
                      fmt::format("the handshake was not over in {} s", kPatience.count())));
  });
  return made;
}

Handshake::~Handshake() {
  network_.timers().cancel(deadline_);
  if (tls_peer_.stream) network_.unwatch(tls_peer_.stream->socket());
}

void Handshake::on_event() {
  const auto whole = advance();
  if (whole.is_err()) return finish(whole.error());
  if (!*whole) return;
  auto peer = Greeting::from_bytes(heard_);
  if (peer.is_err() && tls_peer_.side == tls::Stream::Side::caller) {
    static_cast<void>(greet(*tls_peer_.stream, own_));  // So that the listener can name both too.
  }
  finish(std::move(peer));
}

Result<bool> Handshake::advance() {
  tls::Stream& stream = *tls_peer_.stream;
  if (!is_secure_) {
    if (!BATON_TRY(stream.shake_hands())) return false;
    is_secure_ = true;
    if (tls_peer_.side == tls::Stream::Side::listener) BATON_TRY(greet(stream, own_));
  }
  heard_count_ += BATON_TRY(stream.read(std::span(heard_).subspan(heard_count_)));
  return heard_count_ == heard_.size();
}

void Handshake::finish(Result<Greeting> peer) {
  network_.timers().cancel(deadline_);
  network_.unwatch(tls_peer_.stream->socket());
  TlsPeer tls_peer = std::move(tls_peer_);
  const OnEnd on_end = std::move(on_end_);
  if (peer.is_err()) return on_end(peer.error().context(tls_peer.where));
  tls_peer.peer = *peer;
  on_end(std::move(tls_peer));
}

}  // namespace baton::detail::hosts
