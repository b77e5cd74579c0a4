#pragma once

#include <cstddef>
#include <span>

namespace baton::detail::replay {

/// Copies bytes that this core will not read again. A long copy goes past the cache where the
/// processor can, and so does not first fetch each line from memory or from the core that last read
/// it, which takes most of a plain copy's time.
void streaming_copy(std::span<const std::byte> from, std::byte* to) noexcept;

}  // namespace baton::detail::replay
