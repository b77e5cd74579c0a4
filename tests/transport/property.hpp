#pragma once

#include <rapidcheck.h>

#include <cstdint>

// RapidCheck prints its seed. RC_PARAMS="seed=N max_success=M" repeats or lengthens a run.
namespace baton::test {

/// From `low` to `high`, both included.
inline std::uint64_t pick(std::uint64_t low, std::uint64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace baton::test
