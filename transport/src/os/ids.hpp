#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace baton::detail {

using NodeId = std::uint64_t;
using AccountId = std::uint64_t;
/// An index in the owner's ledger, used again once the block is free.
using BlockId = std::uint32_t;

inline constexpr int kIdBits = 60;

/// A number of `kIdBits` bits, not zero, that no other process will choose.
// Not `std::random_device`: which sources it knows depends on how the loaded libstdc++ was built.
inline std::uint64_t random_id() {
  while (true) {
    std::uint64_t bits = 0;
    if (::getrandom(&bits, sizeof(bits), 0) < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "getrandom");
    }
    if (const auto id = bits >> (64 - kIdBits); id != 0) return id;
  }
}

}  // namespace baton::detail
