#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "python/src/envs/board.hpp"

namespace baton::python::envs {

/// The large arrays of a step's batch, as new blocks of the pool that the workers write to.
class PoolBatches {
 public:
  explicit PoolBatches(const Board& board) : board_(board), arrays_(board.leaves().size()) {}

  /// Makes the arrays for a step of all the environments, while no worker has a request. False if
  /// there are none: the leaves are small, the pool is full, or the user keeps many.
  bool prepare();
  /// The array of that leaf, which is invalid if there is none. No worker may have a request.
  nb::object take(std::size_t leaf);

 private:
  struct Written {
    nb::object array;
    std::optional<Holding::InUse> use;
  };

  [[nodiscard]] std::uint64_t allocate(const Leaf& leaf, Written& written);

  const Board& board_;
  std::vector<Written> arrays_;
  std::vector<nb::weakref> given_out_;
};

}  // namespace baton::python::envs
