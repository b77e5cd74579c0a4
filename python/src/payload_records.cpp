#include "python/src/payload_records.hpp"

#include <algorithm>

#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

/// Takes a new reference. Gives an invalid object in the place of an `AttributeError`.
nb::object unless_absent(PyObject* found) {
  if (found == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return nb::steal(found);
}

nb::object in_slot(nb::handle slot, nb::handle object) {
  return unless_absent(Py_TYPE(slot.ptr())->tp_descr_get(slot.ptr(), object.ptr(), nullptr));
}

nb::object dict_of(nb::handle object) {
  return checked(PyObject_GenericGetDict(object.ptr(), nullptr));
}

nb::object blank_of(PyTypeObject* type) {
  const nb::tuple none;
  PyObject* made = type->tp_new(type, none.ptr(), nullptr);
  if (made == nullptr && PyErr_ExceptionMatches(PyExc_TypeError) != 0) {  // It takes arguments.
    PyErr_Clear();
    made = PyBaseObject_Type.tp_new(type, none.ptr(), nullptr);
  }
  return checked(made);
}

/// False unless `tuple` has `count` items.
bool read_items(nb::handle tuple, std::size_t count, FieldValues& values) {
  if (std::cmp_not_equal(PyTuple_GET_SIZE(tuple.ptr()), count)) return false;
  for (std::size_t i = 0; i < count; ++i) values.push_back(nb::borrow(item_of(tuple, i)));
  return true;
}

}  // namespace

RecordStorage::RecordStorage(nb::handle storage)
    : fields_(nb::borrow<nb::tuple>(item_of(storage, 0))),
      field_slots_(nb::borrow<nb::tuple>(item_of(storage, 1))),
      other_slots_(nb::borrow<nb::tuple>(item_of(storage, 2))),
      has_dict_(item_of(storage, 3).is(Py_True)),
      is_tuple_(item_of(storage, 4).is(Py_True)) {}

bool RecordStorage::read(nb::handle object, FieldValues& values, std::string& unset) const {
  const nb::object dict = has_dict_ ? dict_of(object) : nb::object();
  const std::size_t count = fields_.size();
  if (is_tuple_) {
    return read_items(object, count, values) && (!dict || PyDict_GET_SIZE(dict.ptr()) == 0);
  }
  Py_ssize_t in_dict = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const nb::handle name = item_of(fields_, i);
    nb::object stored;
    if (const nb::handle slot = item_of(field_slots_, i); !slot.is_none()) {
      stored = in_slot(slot, object);
    } else if (dict) {
      stored = nb::borrow(PyDict_GetItem(dict.ptr(), name.ptr()));
      in_dict += stored ? 1 : 0;
    }
    // A descriptor may show something else than it stores.
    nb::object shown = unless_absent(PyObject_GetAttr(object.ptr(), name.ptr()));
    if (!shown || (stored && !stored.is(shown))) return false;
    if (!stored) unset.append(unset.empty() ? "" : " ").append(nb::borrow<nb::str>(name).c_str());
    values.push_back(std::move(shown));
  }
  for (const nb::handle slot : other_slots_) {
    if (in_slot(slot, object)) return false;
  }
  return !dict || PyDict_GET_SIZE(dict.ptr()) == in_dict;
}

nb::object RecordStorage::restore(nb::handle cls, const nb::tuple& values) const {
  auto* const type = reinterpret_cast<PyTypeObject*>(cls.ptr());
  if (is_tuple_) return checked(PyTuple_Type.tp_new(type, nb::make_tuple(values).ptr(), nullptr));
  nb::object made = blank_of(type);
  const nb::object dict = has_dict_ ? dict_of(made) : nb::object();
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    PyObject* const value = item_of(values, i).ptr();
    int status = 0;
    if (const nb::handle slot = item_of(field_slots_, i); !slot.is_none()) {
      status = Py_TYPE(slot.ptr())->tp_descr_set(slot.ptr(), made.ptr(), value);
    } else if (dict) {
      status = PyDict_SetItem(dict.ptr(), item_of(fields_, i).ptr(), value);
    }
    if (status != 0) throw nb::python_error();
  }
  return made;
}

}  // namespace baton::python
