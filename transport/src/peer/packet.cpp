#include "transport/src/peer/packet.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "serialization/src/frame.hpp"

namespace baton::detail {
namespace {

constexpr std::size_t kMaxTextBytes = 512;

Result<Packet> read(schema::Packet::Reader reader) {
  Packet packet{.version = reader.getVersion(),
                .node = reader.getNode(),
                .pid = reader.getPid(),
                .gone = reader.getGone(),
                .claimed = reader.getClaimed()};
  BATON_TRY(check_version(packet.version));
  switch (reader.which()) {
    case schema::Packet::WAKE:
      return packet;
    case schema::Packet::HELLO:
      packet.kind = Packet::Kind::hello;
      return packet;
    case schema::Packet::WELCOME:
      packet.kind = Packet::Kind::welcome;
      return packet;
    case schema::Packet::REFUSAL:
      packet.kind = Packet::Kind::refusal;
      packet.text = to_view(reader.getRefusal());
      return packet;
    case schema::Packet::ACCOUNT:
      packet.kind = Packet::Kind::account;
      packet.account = reader.getAccount();
      return packet;
    case schema::Packet::SLAB: {
      const auto slab = reader.getSlab();
      packet.kind = Packet::Kind::slab;
      packet.account = slab.getAccount();
      packet.slab = slab.getId();
      packet.size = slab.getSize();
      packet.text.assign(slab.getDescription().begin(), slab.getDescription().end());
      return packet;
    }
  }
  return Error(ErrorKind::malformed, "a packet is of no known kind");
}

}  // namespace

const std::uint32_t Packet::kVersion = schema::PROTOCOL_VERSION;

Result<void> check_version(std::uint32_t version) {
  if (version == Packet::kVersion) return {};
  return Error(ErrorKind::refused,
               fmt::format("the peer speaks protocol version {} and this node version {}: build "
                           "both with the same release of Baton",
                           version, Packet::kVersion));
}

Result<void> send_packet(const Socket& socket, const Packet& packet,
                         std::span<const int> descriptors) {
  std::array<capnp::word, Packet::kMaxBytes / sizeof(capnp::word)> scratch{};
  capnp::MallocMessageBuilder message(kj::arrayPtr(scratch.data(), scratch.size()));
  auto root = message.initRoot<schema::Packet>();
  root.setVersion(packet.version);
  root.setNode(packet.node);
  root.setPid(packet.pid);
  root.setGone(packet.gone);
  root.setClaimed(packet.claimed);
  switch (packet.kind) {
    case Packet::Kind::wake:
      root.setWake();
      break;
    case Packet::Kind::hello:
      root.setHello();
      break;
    case Packet::Kind::welcome:
      root.setWelcome();
      break;
    case Packet::Kind::refusal:
      root.setRefusal(packet.text.substr(0, kMaxTextBytes));
      break;
    case Packet::Kind::account:
      root.setAccount(packet.account);
      break;
    case Packet::Kind::slab: {
      auto slab = root.initSlab();
      slab.setAccount(packet.account);
      slab.setId(packet.slab);
      slab.setSize(packet.size);
      slab.setDescription(kj::arrayPtr(packet.text.data(), packet.text.size()).asBytes());
      break;
    }
  }
  const auto words = capnp::messageToFlatArray(message);
  return socket.send(std::as_bytes(std::span(words.begin(), words.size())), descriptors);
}

Result<Packet> parse_packet(std::span<const std::byte> bytes) {
  std::array<capnp::word, Packet::kMaxBytes / sizeof(capnp::word)> words{};
  const auto count = bytes.size() / sizeof(capnp::word);
  if (count == 0 || bytes.size() > Packet::kMaxBytes || bytes.size() % sizeof(capnp::word) != 0) {
    return Error(ErrorKind::malformed, fmt::format("a packet cannot have {} bytes", bytes.size()));
  }
  std::memcpy(static_cast<void*>(words.data()), bytes.data(), bytes.size());
  return guarded([&] {
    capnp::FlatArrayMessageReader message(kj::arrayPtr(words.data(), count), reader_options(count));
    return read(message.getRoot<schema::Packet>());
  });
}

Result<std::optional<Packet>> peek_packet(const Socket& socket) {
  std::array<std::byte, Packet::kMaxBytes + 1> buffer{};
  auto datagram = BATON_TRY(socket.peek(buffer));
  if (!datagram) return std::nullopt;
  auto packet = BATON_TRY(parse_packet(std::span(buffer).first(datagram->size)));
  packet.descriptors = std::move(datagram->descriptors);
  return packet;
}

}  // namespace baton::detail
