#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <span>

#include "baton/result.hpp"
#include "transport/src/peer/packet.hpp"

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

}  // namespace baton::detail::hosts
