#include "python/src/tensor_numpy.hpp"

// Built with the headers of NumPy 2, this runs under 1.26 too, which has the API of 1.25.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <numpy/ndarrayobject.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/tensor_owner.hpp"

namespace baton::python {
namespace {

static_assert(std::is_same_v<npy_intp, std::int64_t>, "shapes pass to and from NumPy as they are");

struct Numpy {
  Numpy() {
    if (_import_array() < 0) throw nb::python_error();
  }

  nb::module_ module = nb::module_::import_("baton._arrays.ndarrays");
  nb::object code_of = module.attr("code_of");
  nb::object sample_of = module.attr("sample_of");
  nb::object given_away = module.attr("given_away");
  nb::tuple dtypes = module.attr("DTYPES");
  /// What `vacate_ndarray` leaves, by the size of an element: a dtype, and a root with one zero.
  mutable std::map<npy_intp, std::pair<nb::object, nb::object>> leftovers;
};

const Numpy& numpy() {
  return if_imported<Numpy> != nullptr ? *if_imported<Numpy> : imported<Numpy>();
}

PyArrayObject* as_array(nb::handle ndarray) {
  return reinterpret_cast<PyArrayObject*>(ndarray.ptr());
}

PyArrayObject_fields& fields_of(nb::handle ndarray) {
  return *reinterpret_cast<PyArrayObject_fields*>(ndarray.ptr());
}

nb::handle dtype_of_array(nb::handle ndarray) {
  return reinterpret_cast<PyObject*>(fields_of(ndarray).descr);
}

Shape shape_of_array(nb::handle ndarray) {
  return std::span<const std::int64_t>(fields_of(ndarray).dimensions, fields_of(ndarray).nd);
}

bool has_flag(nb::handle ndarray, int flag) { return (fields_of(ndarray).flags & flag) != 0; }

/// NumPy sets the highest flag on a result of `broadcast_arrays`, which it exports as read-only.
bool is_writable(nb::handle ndarray) {
  return has_flag(ndarray, NPY_ARRAY_WRITEABLE) && fields_of(ndarray).flags >= 0;
}

/// The array that `ndarray` is a view of, if any.
nb::handle base_array(nb::handle ndarray) {
  PyObject* const base = fields_of(ndarray).base;
  const bool is_array =
      base != nullptr && Py_TYPE(base) != MemoryOwner::type && PyArray_Check(base);
  return is_array ? base : nullptr;
}

nb::handle outermost_array(nb::handle ndarray) {
  while (const nb::handle base = base_array(ndarray)) ndarray = base;
  return ndarray;
}

nb::handle to_numpy(DType dtype) {
  return PyTuple_GET_ITEM(numpy().dtypes.ptr(), static_cast<Py_ssize_t>(dtype));
}

std::optional<DType> from_numpy(nb::handle dtype) {
  if (const auto known = find_dtype(numpy().dtypes, dtype)) return known;
  const nb::object code = numpy().code_of(dtype);
  if (code.is_none()) return std::nullopt;
  return static_cast<DType>(nb::cast<int>(code));
}

/// Where an array's elements are. By default it gets its own, and they lie row by row.
struct Placement {
  nb::object base;
  void* data = nullptr;
  const npy_intp* strides = nullptr;  // In bytes.
  bool is_read_only = false;
};

nb::object new_ndarray(nb::handle dtype, Shape shape, Placement place = {}) {
  const int flags = place.data == nullptr || place.is_read_only ? 0 : NPY_ARRAY_WRITEABLE;
  auto array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr()),
      static_cast<int>(shape.size()), shape.data(), place.strides, place.data, flags, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  fields_of(array).base = place.base.release().ptr();
  return array;
}

/// The start of the holding of `view`, with a *root* for its base: an array of all its bytes. NumPy
/// gives every view of a view of the root that same base, so that `move` can count them.
Placement root_of(StorageRef holding) {
  const Holding& held = Holding::from(holding);
  const std::array shape = {static_cast<std::int64_t>(held.size())};
  Placement place{MemoryOwner::of(std::move(holding)), held.data(), nullptr, held.is_read_only()};
  return {new_ndarray(to_numpy(DType::u8), shape, std::move(place)), held.data(), nullptr,
          held.is_read_only()};
}

/// The dtype of `empty` for what the program gave, whose subarray's extents are added to `shape`.
nb::object element_type(nb::handle given, Dims& shape, std::int64_t& size) {
  const Numpy& np = numpy();
  PyArray_Descr* converted = nullptr;
  if (PyArray_DescrConverter(given.ptr(), &converted) == 0) throw nb::python_error();
  auto dtype = nb::steal(reinterpret_cast<PyObject*>(converted));
  if (const auto known = find_dtype(np.dtypes, dtype)) {
    size = static_cast<std::int64_t>(size_of(*known));
    return dtype;
  }
  const nb::object sample = np.sample_of(given);
  const Shape extents = shape_of_array(sample);
  for (std::size_t dim = 1; dim < extents.size(); ++dim) shape.push_back(extents[dim]);
  size = PyArray_ITEMSIZE(as_array(sample));
  return nb::borrow(dtype_of_array(sample));
}

std::uint64_t bytes_of_array(Shape shape, std::int64_t element_size) {
  std::int64_t bytes = element_size;
  for (const std::int64_t extent : shape) {
    if (extent != 0 && __builtin_mul_overflow(bytes, extent, &bytes)) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("an array of shape {} is too large: the limit is 2^63 - 1 bytes",
                              to_string(shape)));
    }
  }
  return std::ranges::count(shape, 0) == 0 ? bytes : 0;
}

}  // namespace

bool is_ndarray(nb::handle object) {
  if (if_imported<Numpy> == nullptr) [[unlikely]] {
    if (std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") != 0) return false;
    numpy();
  }
  return PyArray_CheckExact(object.ptr());
}

bool is_any_ndarray(nb::handle object) {
  for (auto* type = Py_TYPE(object.ptr()); if_imported<Numpy> == nullptr; type = type->tp_base) {
    if (type == nullptr) return false;
    if (std::strcmp(type->tp_name, "numpy.ndarray") == 0) numpy();
  }
  return PyArray_Check(object.ptr());
}

std::optional<Array> read_ndarray(nb::handle ndarray) {
  const auto dtype = from_numpy(dtype_of_array(ndarray));
  if (!dtype) return std::nullopt;
  const auto size = static_cast<std::int64_t>(size_of(*dtype));
  const PyArrayObject_fields& fields = fields_of(ndarray);
  const Shape shape = shape_of_array(ndarray);
  const int shift = std::countr_zero(static_cast<std::uint64_t>(size));
  bool has_whole_strides = true;
  Dims strides;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    strides.push_back(fields.strides[dim] >> shift);
    if (shape[dim] > 1 && (fields.strides[dim] & (size - 1)) != 0) has_whole_strides = false;
  }
  if (!has_whole_strides && std::ranges::count(shape, 0) == 0) return std::nullopt;
  Array array = Array::at(reinterpret_cast<Address>(fields.data), *dtype, shape, strides);
  array.is_read_only = !is_writable(ndarray);
  return array;
}

Extent owner_of(nb::handle ndarray) {
  const nb::handle owner = outermost_array(ndarray);
  const PyArrayObject_fields& fields = fields_of(owner);
  const auto first = reinterpret_cast<Address>(fields.data);
  Extent extent{first, first + PyArray_ITEMSIZE(as_array(owner))};
  for (int dim = 0; dim < fields.nd; ++dim) {
    if (fields.dimensions[dim] == 0) return {first, first};
    const std::int64_t reach = fields.strides[dim] * (fields.dimensions[dim] - 1);
    (reach < 0 ? extent.start : extent.end) += reach;
  }
  return extent;
}

Holding* holding_under_ndarray(nb::handle ndarray) {
  PyObject* const base = fields_of(outermost_array(ndarray)).base;
  return base != nullptr ? MemoryOwner::holding_in(base) : nullptr;
}

StorageRef holding_of(nb::handle array, Extent bytes) {
  if (!is_ndarray(array)) return Holding::find(bytes);
  const nb::handle outermost = outermost_array(array);
  if (has_flag(outermost, NPY_ARRAY_OWNDATA)) return {};
  Holding* const held = holding_under_ndarray(outermost);
  if (held == nullptr || bytes.start < held->address() ||
      bytes.end > held->address() + held->size()) {
    return Holding::find(bytes);
  }
  return StorageRef(*held);
}

nb::object make_ndarray(View view, bool is_read_only) {
  const nb::handle dtype = to_numpy(view.layout.dtype());
  if (!view.holding) {
    nb::object array = new_ndarray(dtype, view.layout.shape());
    if (is_read_only) lock_ndarray(array);
    return array;
  }
  const Layout& layout = view.layout;
  Dims strides;
  for (const std::int64_t stride : layout.strides()) {
    // Unsigned, because the stride of a dimension of extent 1 may be anything.
    strides.push_back(
        static_cast<std::int64_t>(static_cast<std::uint64_t>(stride) * layout.element_size()));
  }
  Placement place = root_of(std::move(view.holding));
  place.data = static_cast<std::byte*>(place.data) + (layout.offset() * layout.element_size());
  place.strides = strides.data();
  place.is_read_only = place.is_read_only || is_read_only;
  return new_ndarray(dtype, layout.shape(), std::move(place));
}

nb::object copy_to_ndarray(DType dtype, Shape shape, std::span<const std::byte> bytes,
                           Rights rights) {
  const auto layout = Layout::contiguous(dtype, shape);
  if (layout.unwrap().nbytes() != bytes.size()) {
    throw Error(ErrorKind::malformed, "the message has an array with too few or too many bytes");
  }
  if (bytes.empty()) return make_ndarray({.layout = *layout}, rights == Rights::frozen);
  return new_ndarray(to_numpy(dtype), shape, root_of(Holding::on_heap(bytes, rights)));
}

nb::object empty_ndarray(Dims shape, nb::handle dtype, nb::handle timeout) {
  std::int64_t size = 0;
  const nb::object element = element_type(dtype, shape, size);
  const std::uint64_t bytes = bytes_of_array(shape, size);
  if (bytes == 0) return new_ndarray(element, shape);
  return new_ndarray(element, shape,
                     root_of(Holding::of_new(allocate(bytes, cpu(), timeout_of(timeout)))));
}

bool shares_its_base(nb::handle ndarray) {
  for (nb::handle base = base_array(ndarray); base; base = base_array(base)) {
    if (Py_REFCNT(base.ptr()) != 1) return true;
  }
  return false;
}

void lock_ndarray(nb::handle ndarray) {
  const bool is_held = holding_under_ndarray(ndarray) != nullptr;
  for (nb::handle array = ndarray; array; array = is_held ? base_array(array) : nullptr) {
    PyArray_CLEARFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
  }
}

void relocate_ndarray(nb::handle ndarray, StorageRef to) {
  PyArrayObject_fields& fields = fields_of(ndarray);
  const auto offset =
      reinterpret_cast<Address>(fields.data) - holding_under_ndarray(ndarray)->address();
  Placement place = root_of(std::move(to));
  fields.data = static_cast<char*>(place.data) + offset;
  PyArray_CLEARFLAGS(as_array(ndarray), NPY_ARRAY_WRITEABLE);
  Py_DECREF(std::exchange(fields.base, place.base.release().ptr()));
}

void vacate_ndarray(nb::handle ndarray) {
  constexpr std::size_t kMostLeftovers = 64;
  const Numpy& np = numpy();
  const npy_intp size = PyArray_ITEMSIZE(as_array(ndarray));
  auto known = np.leftovers.find(size);
  if (known == np.leftovers.end()) [[unlikely]] {
    StorageRef zero = Holding::on_heap(std::vector<std::byte>(size), Rights::unique);
    Holding::from(zero).is_moved = true;
    std::pair made(np.given_away(size), root_of(std::move(zero)).base);
    if (np.leftovers.size() == kMostLeftovers) np.leftovers.clear();
    known = np.leftovers.emplace(size, std::move(made)).first;
  }
  const auto [dtype, root] = known->second;
  Dims strides;
  strides.resize(fields_of(ndarray).nd);
  swap_ndarrays(ndarray, new_ndarray(dtype, shape_of_array(ndarray),
                                     {root, fields_of(root).data, strides.data(), true}));
}

void swap_ndarrays(nb::handle first, nb::handle second) {
  for (const nb::handle array : {first, second}) {
    if (!is_any_ndarray(array) || has_flag(array, NPY_ARRAY_OWNDATA)) {
      throw nb::type_error("expected an array that does not own its elements");
    }
  }
  const auto parts_of = [](nb::handle array) {
    PyArrayObject_fields& own = fields_of(array);
    return std::tie(own.data, own.nd, own.dimensions, own.strides, own.base, own.descr, own.flags);
  };
  auto others = parts_of(second);
  parts_of(first).swap(others);
}

}  // namespace baton::python
