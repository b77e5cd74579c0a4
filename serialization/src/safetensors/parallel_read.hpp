#pragma once

#include <cstddef>
#include <span>

#include "serialization/src/safetensors/checkpoint.hpp"

namespace baton::detail::safetensors {

/// The host memory that an entry is to fill.
struct Destination {
  std::size_t entry;
  std::span<std::byte> bytes;
  bool is_in_pool;
};

/// Fills them all, on several threads if they are large. Those have ended when it returns.
Result<void> read_in_parallel(const Checkpoint& checkpoint,
                              std::span<const Destination> destinations);

}  // namespace baton::detail::safetensors
