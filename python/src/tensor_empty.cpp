// `baton.empty`.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_torch_names.hpp"

namespace baton::python {
namespace {

std::int64_t extent_from(nb::handle number) {
  const std::int64_t extent = PyLong_AsLong(number.ptr());  // Which goes by `__index__` alone.
  if (extent == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return extent;
}

/// Of a number, or of anything that yields numbers.
Dims extents_from(nb::handle shape) {
  Dims extents;
  if (PyIndex_Check(shape.ptr()) != 0) {
    if (const auto index = nb::steal(PyNumber_Index(shape.ptr()))) {
      extents.push_back(extent_from(index));
      return extents;
    }
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();  // As for an array of several extents.
  }
  const auto items = nb::steal<nb::tuple>(PySequence_Tuple(shape.ptr()));
  if (!items.is_valid()) throw nb::python_error();
  for (const nb::handle item : items) extents.push_back(extent_from(item));
  return extents;
}

nb::object empty_tensor(const Dims& shape, nb::handle dtype, nb::handle device,
                        nb::handle timeout) {
  const auto known = find_dtype(torch().dtypes, dtype);
  if (!known || !device.is_none()) {
    return torch().rest.attr("empty")(to_tuple(shape), dtype, device, timeout);
  }
  return make_torch(View::empty(Layout::contiguous(*known, shape).unwrap(), cpu(), timeout),
                    "torch");
}

nb::object empty_array(nb::handle shape, nb::handle dtype, nb::handle device, nb::handle timeout) {
  Dims extents = extents_from(shape);
  if (std::ranges::any_of(extents, [](std::int64_t extent) { return extent < 0; })) {
    throw Error(ErrorKind::invalid_argument, fmt::format("the shape {} has a negative extent",
                                                         nb::repr(to_tuple(extents)).c_str()));
  }
  if (std::strcmp(Py_TYPE(dtype.ptr())->tp_name, "torch.dtype") == 0) {
    return empty_tensor(extents, dtype, device, timeout);
  }
  if (!device.is_none() && !nb::str(device).equal(nb::str("cpu"))) {
    const nb::str words = nb::str("NumPy has no arrays on {}: give a PyTorch dtype").format(device);
    throw Error(ErrorKind::invalid_argument, words.c_str());
  }
  return empty_ndarray(std::move(extents), dtype, timeout);
}

}  // namespace

void bind_empty(nb::module_& module) {
  const auto or_none = nb::arg().none();
  module.def("empty", empty_array, or_none, or_none, or_none, or_none);
}

}  // namespace baton::python
