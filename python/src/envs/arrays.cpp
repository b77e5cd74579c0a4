#include "python/src/envs/arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace baton::python::envs {
namespace {

PyArrayObject* numpy_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

PyArray_Descr* descr_of(const Leaf& leaf) {
  return reinterpret_cast<PyArray_Descr*>(leaf.dtype.ptr());
}

/// A plan's dtype has been unpickled, so it is never the same object as an array's.
bool has_dtype_of(const Leaf& leaf, PyArrayObject* array) {
  const PyArray_Descr* const descr = descr_of(leaf);
  return PyArray_ISNUMBER(array) && PyArray_TYPE(array) == descr->type_num &&
         PyArray_ISNOTSWAPPED(array) && PyArray_ISNBO(descr->byteorder);
}

/// For a function of NumPy's that takes the reference over.
PyArray_Descr* new_reference_to_descr(const Leaf& leaf) {
  leaf.dtype.inc_ref();
  return descr_of(leaf);
}

template <class Object>
nb::object made_or_raise(Object* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(reinterpret_cast<PyObject*>(object));
}

nb::object new_vector(std::size_t count, int type) {
  const auto extent = static_cast<npy_intp>(count);
  return made_or_raise(PyArray_SimpleNew(1, &extent, type));
}

/// What `array[0] = value` would store.
template <class T>
T stored_as(int type, nb::handle value) {
  const nb::object array = new_vector(1, type);
  if (PySequence_SetItem(array.ptr(), 0, value.ptr()) != 0) throw nb::python_error();
  return *reinterpret_cast<const T*>(data_of(array));
}

[[noreturn]] void refuse_leaf(PyObject* kind, const Leaf& leaf, nb::handle array) {
  const nb::str place = leaf.path.empty() ? nb::str("") : nb::str(" at {}").format(leaf.path);
  const nb::str text =
      nb::str("the observation{} is {} of shape {}, but its space has {} of shape {}")
          .format(place, array.attr("dtype"), array.attr("shape"), leaf.dtype,
                  to_tuple(leaf.shape));
  PyErr_SetObject(kind, text.ptr());
  throw nb::python_error();
}

}  // namespace

void import_numpy_api() {
  if (_import_array() < 0) throw nb::python_error();
}

bool ActionRows::open(nb::handle actions, std::size_t count, std::size_t capacity) {
  if (!PyArray_CheckExact(actions.ptr())) return false;
  PyArrayObject* const array = numpy_array(actions);
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(array));
  if (rank == 0 || count == 0 || std::cmp_not_equal(PyArray_DIM(array, 0), count)) return false;
  const bool has_plain_numbers = PyArray_ISNUMBER(array) && PyArray_ISNOTSWAPPED(array);
  if (!has_plain_numbers) return false;
  row_bytes_ = static_cast<std::size_t>(PyArray_NBYTES(array)) / count;
  if (((rank - 1) * sizeof(npy_intp)) + row_bytes_ > capacity) return false;
  array_ = made_or_raise(PyArray_GETCONTIGUOUS(array));
  return true;
}

void ActionRows::write(std::size_t row, Request& request, std::span<std::byte> payload) const {
  PyArrayObject* const array = numpy_array(array_);
  request.rank = static_cast<std::uint16_t>(PyArray_NDIM(array) - 1);
  request.numpy_type = static_cast<std::uint16_t>(PyArray_TYPE(array));
  request.size = row_bytes_;
  const std::size_t extents = request.rank * sizeof(npy_intp);
  std::memcpy(payload.data(), PyArray_DIMS(array) + 1, extents);
  std::memcpy(payload.data() + extents, data_of(array_) + (row * row_bytes_), row_bytes_);
}

nb::object read_action(const Request& request, std::span<const std::byte> payload) {
  const std::byte* const elements = payload.data() + (request.rank * sizeof(npy_intp));
  if (request.rank == 0) {
    const nb::object dtype = made_or_raise(PyArray_DescrFromType(request.numpy_type));
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it only reads.
    return made_or_raise(PyArray_Scalar(const_cast<std::byte*>(elements),
                                        reinterpret_cast<PyArray_Descr*>(dtype.ptr()), nullptr));
  }
  const auto* const extents = reinterpret_cast<const npy_intp*>(payload.data());
  nb::object action = made_or_raise(PyArray_SimpleNew(request.rank, extents, request.numpy_type));
  std::memcpy(data_of(action), elements, request.size);
  return action;
}

void write_leaf(const Leaf& leaf, nb::handle observation, std::byte* row) {
  nb::object value = nb::borrow(observation);
  for (const nb::handle key : leaf.path) {
    value = made_or_raise(PyObject_GetItem(value.ptr(), key.ptr()));
  }
  if (!PyArray_Check(value.ptr())) value = made_or_raise(PyArray_FROM_O(value.ptr()));
  PyArrayObject* const array = numpy_array(value);
  const std::span extents(PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array)));
  if (!std::ranges::equal(extents, leaf.shape)) refuse_leaf(PyExc_ValueError, leaf, value);
  if (!has_dtype_of(leaf, array) || !PyArray_IS_C_CONTIGUOUS(array)) {
    if (PyArray_CanCastTypeTo(PyArray_DESCR(array), descr_of(leaf), NPY_SAME_KIND_CASTING) == 0) {
      refuse_leaf(PyExc_TypeError, leaf, value);
    }
    value = made_or_raise(PyArray_FromArray(array, new_reference_to_descr(leaf),
                                            NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_FORCECAST));
  }
  std::memcpy(row, data_of(value), leaf.bytes);
}

double to_reward(nb::handle reward) {
  return PyFloat_Check(reward.ptr()) ? PyFloat_AS_DOUBLE(reward.ptr())
                                     : stored_as<double>(NPY_DOUBLE, reward);
}

bool to_flag(nb::handle flag) {
  return PyBool_Check(flag.ptr()) ? flag.is(Py_True) : stored_as<npy_bool>(NPY_BOOL, flag) != 0;
}

Dims batch_shape(const Leaf& leaf, std::size_t count) {
  Dims shape;
  shape.push_back(static_cast<std::int64_t>(count));
  for (const std::int64_t extent : leaf.shape) shape.push_back(extent);
  return shape;
}

nb::object new_batch(const Leaf& leaf, std::size_t count) {
  const Dims shape = batch_shape(leaf, count);
  return made_or_raise(
      PyArray_Empty(static_cast<int>(shape.size()), shape.data(), new_reference_to_descr(leaf), 0));
}

nb::object new_rewards(std::size_t count) { return new_vector(count, NPY_DOUBLE); }

nb::object new_flags(std::size_t count) { return new_vector(count, NPY_BOOL); }

std::byte* data_of(nb::handle ndarray) {
  return static_cast<std::byte*>(PyArray_DATA(numpy_array(ndarray)));
}

}  // namespace baton::python::envs
