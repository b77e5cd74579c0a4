#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <optional>
#include <span>

#include "python/src/tensor_view.hpp"

// NumPy's arrays, by its C API. NumPy is imported when the first one is met or made.

namespace baton::python {

/// Whether it is an `ndarray`, and of no subclass.
bool is_ndarray(nb::handle object);
/// The same for a subclass too.
bool is_any_ndarray(nb::handle object);

/// Empty if Baton has no such dtype, or if the elements are not at multiples of their size.
std::optional<Array> read_ndarray(nb::handle ndarray);

/// The bytes of the outermost array that `ndarray` is a view of.
Extent owner_of(nb::handle ndarray);

/// The holding that Baton made `ndarray` from, and not by way of another library. The array keeps
/// it alive.
Holding* holding_under_ndarray(nb::handle ndarray);

/// As `Holding::find` for the `bytes` of `array`, which is of any library. It takes no lock and no
/// search for a NumPy array, unless another library's memory is behind that.
StorageRef holding_of(nb::handle array, Extent bytes);

nb::object make_ndarray(View view, bool is_read_only);
/// A dense array on the heap, as a small one that has arrived, with a copy of `bytes`. Throws
/// unless there are just as many of them as it needs.
nb::object copy_to_ndarray(DType dtype, Shape shape, std::span<const std::byte> bytes,
                           Rights rights = Rights::unique);
/// `baton.empty`, for whatever NumPy takes for a `dtype`.
nb::object empty_ndarray(Dims shape, nb::handle dtype, nb::handle timeout);

/// Whether anything else refers to an array that `ndarray` is a view of, as its other views do.
bool shares_its_base(nb::handle ndarray);

/// Makes `ndarray` read-only: for good, if its holding has become so.
void lock_ndarray(nb::handle ndarray);

// For these three, nothing else may point to the elements of the array.

/// Has `ndarray` lie where it does in its holding, but in `to`, which is read-only and as large.
void relocate_ndarray(nb::handle ndarray, StorageRef to);
/// Leaves `ndarray`, which does not own its elements, its shape and a dtype that gives no number.
void vacate_ndarray(nb::handle ndarray);
/// Exchanges all that two arrays are but their identity. Neither may own its elements.
void swap_ndarrays(nb::handle first, nb::handle second);

}  // namespace baton::python
