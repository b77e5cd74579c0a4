#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "transport/src/os/ids.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

/// What crosses a socket. `Packet` in frame.capnp says what each kind means.
struct Packet {
  enum class Kind : std::uint8_t { wake, hello, welcome, refusal, account, slab };

  static constexpr std::size_t kMaxBytes = 1024;
  static const std::uint32_t kVersion;

  Kind kind = Kind::wake;
  std::uint32_t version = kVersion;
  NodeId node = 0;
  std::uint32_t pid = 0;
  bool gone = false;
  bool claimed = false;
  AccountId account = 0;
  std::uint64_t slab = 0;
  std::uint64_t size = 0;
  std::string text;             // A refusal, or a slab's description.
  std::vector<Fd> descriptors;  // Only of a packet that was received.
};

/// `refused`, with both versions, unless it is this node's.
Result<void> check_version(std::uint32_t version);

/// Fails as `Socket::send` does.
Result<void> send_packet(const Socket& socket, const Packet& packet,
                         std::span<const int> descriptors = {});

/// `malformed` for what is no packet. `refused`, with both versions, for one of another protocol.
Result<Packet> parse_packet(std::span<const std::byte> bytes);

/// The next packet, which stays queued until `Socket::pop`. Fails as `Socket::peek` and
/// `parse_packet` do.
Result<std::optional<Packet>> peek_packet(const Socket& socket);

}  // namespace baton::detail
