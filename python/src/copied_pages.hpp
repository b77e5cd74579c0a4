#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace baton::python {

enum class CopiedPages : std::uint8_t { none, some, unknown };

/// Whether the kernel has copied pages of `bytes`, which are in a private mapping of a file, as it
/// does when they are written or locked. Any thread may call it.
CopiedPages find_copied_pages(std::span<const std::byte> bytes);

}  // namespace baton::python
