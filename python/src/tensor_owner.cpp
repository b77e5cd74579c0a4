#include "python/src/tensor_owner.hpp"

#include <array>
#include <memory>
#include <utility>

namespace baton::python {
namespace {

MemoryOwner& owner_in(PyObject* self) { return *reinterpret_cast<MemoryOwner*>(self); }

void end_owner(PyObject* self) {
  std::destroy_at(&owner_in(self).holding);
  PyObject_Free(self);
  Py_DECREF(MemoryOwner::type);
}

int get_owner_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  return export_bytes(self, *MemoryOwner::holding_in(self), buffer, flags);
}

PyObject* get_owner_address(PyObject* self, void* /*unused*/) {
  return PyLong_FromVoidPtr(MemoryOwner::holding_in(self)->data());
}

}  // namespace

int export_bytes(PyObject* exporter, const Holding& held, Py_buffer* buffer, int flags) {
  return PyBuffer_FillInfo(buffer, exporter, held.data(), static_cast<Py_ssize_t>(held.size()),
                           held.is_read_only() ? 1 : 0, flags);
}

void MemoryOwner::make_type() {
  static std::array<PyGetSetDef, 2> properties = {{{"address", get_owner_address}, {}}};
  std::array<PyType_Slot, 4> slots = {{{Py_tp_dealloc, reinterpret_cast<void*>(end_owner)},
                                       {Py_bf_getbuffer, reinterpret_cast<void*>(get_owner_buffer)},
                                       {Py_tp_getset, properties.data()},
                                       {0, nullptr}}};
  PyType_Spec spec = {"baton._core.MemoryOwner", sizeof(MemoryOwner), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (type == nullptr) throw nb::python_error();
}

nb::object MemoryOwner::of(StorageRef holding) {
  auto* const owner = PyObject_New(MemoryOwner, type);
  if (owner == nullptr) throw nb::python_error();
  std::construct_at(&owner->holding, std::move(holding));
  return nb::steal(&owner->head);
}

}  // namespace baton::python
