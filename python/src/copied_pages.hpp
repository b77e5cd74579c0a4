#pragma once

#include <cstddef>
#include <span>

namespace baton::python {

/// Whether the kernel has copied a page of `bytes`, which are in a private mapping of a file,
/// because it was written. True where the kernel does not say. Any thread may call it.
bool may_have_copied_pages(std::span<const std::byte> bytes);

}  // namespace baton::python
