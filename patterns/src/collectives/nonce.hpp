#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace baton::detail::collectives {

/// A word that no other process has.
inline std::string make_nonce() {
  std::random_device entropy;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(entropy));
}

}  // namespace baton::detail::collectives
