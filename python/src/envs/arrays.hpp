#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>

#include "python/src/envs/board.hpp"

// Between a board and NumPy. Values convert as they do in Gymnasium's `SyncVectorEnv`.

namespace baton::python::envs {

/// Call before the others.
void import_numpy_api();

/// A batch of actions that is one array of numbers.
class ActionRows {
 public:
  /// False unless `actions` is such an array, with `count` rows that each fit in `capacity` bytes.
  bool open(nb::handle actions, std::size_t count, std::size_t capacity);
  void write(std::size_t row, Request& request, std::span<std::byte> payload) const;

 private:
  nb::object array_;
  std::size_t row_bytes_ = 0;
};

/// What iterating over the batch would have given: a scalar of NumPy's, or a new array.
nb::object read_action(const Request& request, std::span<const std::byte> payload);

/// Copies that leaf of `observation` to `row`. Raises if its shape or its dtype does not suit.
void write_leaf(const Leaf& leaf, nb::handle observation, std::byte* row);

double to_reward(nb::handle reward);
bool to_flag(nb::handle flag);

/// The shape of `count` rows of a leaf.
Dims batch_shape(const Leaf& leaf, std::size_t count);
/// Uninitialised arrays on the heap.
nb::object new_batch(const Leaf& leaf, std::size_t count);
nb::object new_rewards(std::size_t count);
nb::object new_flags(std::size_t count);

std::byte* data_of(nb::handle ndarray);

}  // namespace baton::python::envs
