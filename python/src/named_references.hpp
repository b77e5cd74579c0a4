#pragma once

#include <nanobind/nanobind.h>

namespace baton::python {

namespace nb = nanobind;

/// Whether every reference to `object` is known to be a mere name for it.
///
/// `torch.from_numpy(x)`, `memoryview(x)` and their like keep the address of an array's elements,
/// and leave no trace but one more reference to the array. So this looks for as many as there are
/// among the calling thread's variables, and in the plain containers and objects near those. It
/// gives up soon, and then says no. The caller vouches for one reference that `holder` has, and for
/// `known` more that cannot be found.
bool is_only_named(nb::handle object, nb::handle holder, int known);

}  // namespace baton::python
