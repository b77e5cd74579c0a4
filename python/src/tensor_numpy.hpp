#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "python/src/tensor_view.hpp"

// NumPy's arrays, without its headers. NumPy is imported when the first one is met.

namespace baton::python {

/// Whether it is an `ndarray`, and of no subclass.
bool is_ndarray(nb::handle object);

/// Empty if Baton has no such dtype, or if the elements are not at multiples of their size.
std::optional<Array> read_ndarray(nb::handle ndarray);

/// The bytes of the outermost array that `ndarray` is a view of.
Extent owner_of(nb::handle ndarray);

nb::object make_ndarray(View view, bool is_read_only);

/// Exchanges all that two arrays are but their identity. Neither may own its elements, and nothing
/// else may point to those of the one that is kept.
void swap_ndarrays(nb::handle first, nb::handle second);

}  // namespace baton::python
