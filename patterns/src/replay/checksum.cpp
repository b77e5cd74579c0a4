#include "patterns/src/replay/checksum.hpp"

#define XXH_INLINE_ALL  // So that nobody has to link or install the library.
#include <xxhash.h>

namespace baton::detail::replay {

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace baton::detail::replay
