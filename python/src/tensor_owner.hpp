#pragma once

#include <nanobind/nanobind.h>

#include "python/src/tensor_holding.hpp"

namespace baton::python {

/// Fills `buffer` with all the bytes of `held`, which `exporter` keeps alive. As `bf_getbuffer`.
int export_bytes(PyObject* exporter, const Holding& held, Py_buffer* buffer, int flags);

/// The last `base` of a NumPy array of Baton's: a handle to its holding, whose buffer tells NumPy
/// whether the array may be made writable. One is made for each array, so it is no more than that.
struct MemoryOwner {
  /// Call once.
  static void make_type();
  static nb::object of(StorageRef holding);
  /// Null unless `object` is one.
  static Holding* holding_in(PyObject* object) noexcept {
    if (Py_TYPE(object) != type) return nullptr;
    return &Holding::from(reinterpret_cast<MemoryOwner*>(object)->holding);
  }

  static inline PyTypeObject* type = nullptr;

  PyObject head;
  StorageRef holding;
};

}  // namespace baton::python
