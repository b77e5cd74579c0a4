#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace baton::detail::replay {

/// XXH3, with 64 bits.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) noexcept;

}  // namespace baton::detail::replay
