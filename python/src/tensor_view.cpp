#include "python/src/tensor_view.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <utility>

#include "python/src/gil.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_gpu.hpp"
#include "python/src/tensor_owner.hpp"
#include "python/src/tensor_ownership.hpp"

namespace baton::python {
namespace {

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const View& view = *nb::inst_ptr<View>(self);
  if (!nb::inst_ready(self) || !view.holding || view.device != cpu()) {
    buffer->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "only elements on the host have a buffer: use DLPack");
    return -1;
  }
  return export_bytes(self, view.held(), buffer, flags);
}

View empty_view(int dtype, nb::handle shape, int device, Address stream, nb::handle timeout) {
  const OnStream on_stream(device_at(device), stream);
  return View::empty(Layout::contiguous(static_cast<DType>(dtype), to_dims(shape)).unwrap(),
                     device_at(device), timeout);
}

std::optional<View> find_block(Address start, std::uint64_t bytes) {
  StorageRef holding = Holding::find({start, start + bytes});
  if (!holding) return std::nullopt;
  return View::whole(std::move(holding));
}

std::string describe_view(const View& view) {
  return fmt::format("<baton array {}{} on {}>", to_string(view.layout.dtype()),
                     to_string(view.layout.shape()), to_string(view.device));
}

}  // namespace

View View::empty(Layout layout, Device device, nb::handle timeout) {
  if (layout.numel() == 0) return {{}, std::move(layout), device};
  StorageRef block = allocate(layout.nbytes(), device, timeout_of(timeout));
  return {Holding::of_new(std::move(block)), std::move(layout), device};
}

View View::whole(StorageRef holding) {
  const std::array shape = {static_cast<std::int64_t>(holding->size())};
  const Device device = holding->device();
  return {std::move(holding), Layout::contiguous(DType::u8, shape).unwrap(), device};
}

Holding& View::held() const {
  if (!holding) throw Error(ErrorKind::invalid_argument, "an array without elements has no block");
  return Holding::from(holding);
}

Array View::array() const {
  const Address start = holding ? held().address() : 0;
  return Array::at(start + (layout.offset() * layout.element_size()), layout.dtype(),
                   layout.shape(), layout.strides(), device);
}

Dims to_dims(nb::handle tuple) {
  if (PyTuple_Check(tuple.ptr()) == 0) throw nb::type_error("a shape is a tuple");
  Dims dims;
  for (const nb::handle item : nb::borrow<nb::tuple>(tuple)) {
    dims.push_back(PyLong_AsLongLong(item.ptr()));
    if (dims.back() == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return dims;
}

nb::tuple to_tuple(Shape dims, std::int64_t factor) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(dims)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t dim = 0; dim < std::ssize(dims); ++dim) {
    // Unsigned, because the stride of a dimension of extent 1 may be anything.
    const auto scaled = static_cast<std::int64_t>(static_cast<std::uint64_t>(dims[dim]) * factor);
    PyTuple_SET_ITEM(tuple.ptr(), dim, nb::int_(scaled).release().ptr());
  }
  return tuple;
}

void bind_view(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  static std::array<PyType_Slot, 2> slots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {0, nullptr}}};

  Holding::prepare_for_forks();
  MemoryOwner::make_type();
  const nb::class_<Holding::InUse> in_use(module, "InUse");
  nb::class_<View>(module, "View", nb::type_slots(slots.data()))
      .def_prop_ro("address", [](const View& view) { return view.held().address(); })
      .def_prop_ro("rights",
                   [](const View& view) { return static_cast<int>(view.held().rights()); })
      .def("try_share", [](const View& view) { return view.held().try_share(); })
      .def_prop_ro("layout",
                   [](const View& view) {
                     const Layout& layout = view.layout;
                     return nb::make_tuple(static_cast<int>(layout.dtype()), layout.offset(),
                                           to_tuple(layout.shape()), to_tuple(layout.strides()));
                   })
      .def("__dlpack__", export_dlpack, nb::kw_only(), "stream"_a.none() = nb::none(),
           "max_version"_a.none() = nb::none(), "dl_device"_a.none() = nb::none(),
           "copy"_a.none() = nb::none())
      .def("__dlpack_device__", [](const View& view) { return dlpack_device(view.device); })
      .def("__repr__", describe_view);

  module.def("empty_view", empty_view, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("find_block", find_block);
  module.def("can_read_capsule",
             [](nb::handle capsule) { return read_capsule(capsule).has_value(); });
  bind_empty(module);
  bind_ownership(module);
}

}  // namespace baton::python
