#include "python/src/tensor_numpy.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "python/src/imports.hpp"

namespace baton::python {
namespace {

/// What the capsule `__array_struct__` points to, as NumPy's array interface lays it out.
struct Interface {
  static constexpr int kWriteable = 0x400;

  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;  // In bytes.
  void* data;
};

/// How every array begins, in NumPy 1 and 2. Compiled extensions read these fields in place.
struct ArrayObject {
  static constexpr int kOwnsData = 0x4;

  PyObject head;
  struct Fields {
    void* data;
    int rank;
    Py_intptr_t* shape;
    Py_intptr_t* strides;
    PyObject* base;
    PyObject* dtype;
    int flags;
  } fields;
};

class Described {
 public:
  Described(nb::handle ndarray, nb::handle attribute) : capsule_(nb::getattr(ndarray, attribute)) {
    fields_ = static_cast<const Interface*>(PyCapsule_GetPointer(capsule_.ptr(), nullptr));
    if (fields_ == nullptr) throw nb::python_error();
  }
  const Interface* operator->() const noexcept { return fields_; }

 private:
  nb::object capsule_;
  const Interface* fields_ = nullptr;
};

struct Numpy {
  nb::module_ module = nb::module_::import_("baton._arrays.ndarrays");
  nb::object ndarray = module.attr("ndarray");
  nb::object code_of = module.attr("code_of");
  nb::tuple dtypes = module.attr("DTYPES");
  nb::object array_struct = interned("__array_struct__");
  nb::object dtype = interned("dtype");
  nb::object base = interned("base");
};

const Numpy& numpy() { return imported<Numpy>(); }

nb::handle to_numpy(DType dtype) {
  return PyTuple_GET_ITEM(numpy().dtypes.ptr(), static_cast<Py_ssize_t>(dtype));
}

std::optional<DType> from_numpy(nb::handle dtype) {
  if (const auto known = find_dtype(numpy().dtypes, dtype)) return known;
  const nb::object code = numpy().code_of(dtype);
  if (code.is_none()) return std::nullopt;
  return static_cast<DType>(nb::cast<int>(code));
}

}  // namespace

bool is_ndarray(nb::handle object) {
  return std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") == 0 &&
         object.type().is(numpy().ndarray);
}

std::optional<Array> read_ndarray(nb::handle ndarray) {
  const auto dtype = from_numpy(nb::getattr(ndarray, numpy().dtype));
  if (!dtype) return std::nullopt;
  const Described described(ndarray, numpy().array_struct);
  const std::int64_t size = described->item_size;
  const auto first = reinterpret_cast<Address>(described->data);
  bool has_whole_strides = true;
  Dims shape;
  Dims strides;
  for (int dim = 0; dim < described->rank; ++dim) {
    shape.push_back(described->shape[dim]);
    strides.push_back(described->strides[dim] / size);
    if (shape.back() > 1 && described->strides[dim] % size != 0) has_whole_strides = false;
  }
  if (!has_whole_strides && std::ranges::count(shape, 0) == 0) return std::nullopt;
  Array array = Array::at(first, *dtype, shape, strides);
  // For a dtype with fields, NumPy leaves the flags out of the interface.
  array.is_read_only = described->kind == 'V'
                           ? !nb::cast<bool>(ndarray.attr("flags").attr("writeable"))
                           : (described->flags & Interface::kWriteable) == 0;
  return array;
}

Extent owner_of(nb::handle ndarray) {
  auto* const type = reinterpret_cast<PyTypeObject*>(numpy().ndarray.ptr());
  auto owner = nb::borrow(ndarray);
  for (nb::object base = nb::getattr(owner, numpy().base);
       PyObject_TypeCheck(base.ptr(), type) != 0; base = nb::getattr(owner, numpy().base)) {
    owner = base;
  }
  const Described described(owner, numpy().array_struct);
  const auto first = reinterpret_cast<Address>(described->data);
  Extent extent{first, first + described->item_size};
  for (int dim = 0; dim < described->rank; ++dim) {
    if (described->shape[dim] == 0) return {first, first};
    const std::int64_t reach = described->strides[dim] * (described->shape[dim] - 1);
    (reach < 0 ? extent.start : extent.end) += reach;
  }
  return extent;
}

nb::object make_ndarray(View view, bool is_read_only) {
  const Numpy& np = numpy();
  const Layout layout = std::move(view.layout);
  const auto size = static_cast<std::int64_t>(layout.element_size());
  nb::object array;
  if (view.holding) {
    // Every view of the result has `root` for its base, so that `move` can count them.
    const std::uint64_t bytes = view.holding->size();
    const nb::object root =
        np.ndarray(bytes, to_numpy(DType::u8), View::whole(std::move(view.holding)));
    array = np.ndarray(to_tuple(layout.shape()), to_numpy(layout.dtype()), root,
                       layout.offset() * size, to_tuple(layout.strides(), size));
  } else {
    array = np.ndarray(to_tuple(layout.shape()), to_numpy(layout.dtype()));
  }
  if (is_read_only) array.attr("setflags")(false);
  return array;
}

void swap_ndarrays(nb::handle first, nb::handle second) {
  const auto fields_of = [](nb::handle array) -> ArrayObject::Fields& {
    auto* const type = reinterpret_cast<PyTypeObject*>(numpy().ndarray.ptr());
    auto* const object = reinterpret_cast<ArrayObject*>(array.ptr());
    if (PyObject_TypeCheck(array.ptr(), type) == 0 ||
        (object->fields.flags & ArrayObject::kOwnsData) != 0) {
      throw nb::type_error("expected an array that does not own its elements");
    }
    return object->fields;
  };
  std::swap(fields_of(first), fields_of(second));
}

}  // namespace baton::python
