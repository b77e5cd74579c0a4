#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <string>

#include "baton/tensor.hpp"
#include "baton/time.hpp"

// A dict of named arrays as the tensors of a version. Both functions need the GIL, and throw.

namespace baton::python {

/// Snapshots in the pool, for which it waits up to `timeout`. A frozen array is not copied.
std::map<std::string, Tensor> frozen_tensors(const nanobind::dict& arrays, Timeout timeout);

/// For a caller that keeps `arrays` until it has read the tensors: those of NumPy and PyTorch on
/// the host are the arrays' own memory, and only the rest are snapshots.
std::map<std::string, Tensor> borrowed_tensors(const nanobind::dict& arrays);

}  // namespace baton::python
