#pragma once

#include "baton/tensor.hpp"

// What gpu/ shares of the import of memory that is not Baton's.

namespace baton::detail {

/// `layout`, whose lowest element is at `start`, as a view of `storage`. Trusts neither.
Result<Layout> place_within(const Storage& storage, const std::byte* start, const Layout& layout);

/// What the address of an element is a multiple of.
constexpr std::size_t alignment_of(DType dtype) noexcept {
  return size_of(dtype) / (dtype == DType::c64 || dtype == DType::c128 ? 2 : 1);
}

}  // namespace baton::detail
