#include "transport/src/ids.hpp"

#include <random>

namespace baton::detail {

std::uint64_t random_id() {
  std::random_device source("getentropy");
  return std::uniform_int_distribution<std::uint64_t>(1, (1UL << kIdBits) - 1)(source);
}

}  // namespace baton::detail
