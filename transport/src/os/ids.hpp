#pragma once

#include <cstdint>

namespace baton::detail {

using NodeId = std::uint64_t;
using AccountId = std::uint64_t;
/// An index in the owner's ledger, used again once the block is free.
using BlockId = std::uint32_t;

inline constexpr int kIdBits = 60;

/// A number of `kIdBits` bits, not zero, that no other process will choose.
std::uint64_t random_id();

}  // namespace baton::detail
