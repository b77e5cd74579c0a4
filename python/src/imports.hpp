#pragma once

#include <nanobind/nanobind.h>

#include <memory>

// How C++ reaches what Python's modules define. All of it needs the GIL.

namespace baton::python {

inline nanobind::object from_python(const char* module, const char* name) {
  return nanobind::module_::import_(module).attr(name);
}

/// Takes the result of a call of Python's C API.
inline nanobind::object checked(PyObject* made) {
  if (made == nullptr) [[unlikely]] {
    nanobind::raise_python_error();
  }
  return nanobind::steal(made);
}

inline PyTypeObject* as_type(nanobind::handle type) noexcept {
  return reinterpret_cast<PyTypeObject*>(type.ptr());
}

inline nanobind::object interned(const char* name) {
  return nanobind::steal(PyUnicode_InternFromString(name));
}

/// `Names` is a struct whose members import what they hold. Null until it is first asked for.
template <class Names>
inline const Names* if_imported = nullptr;

/// No guarded static: importing lets go of the GIL, and a thread at the guard would keep it.
template <class Names>
const Names& imported() {
  if (if_imported<Names> == nullptr) [[unlikely]] {
    if_imported<Names> = std::make_unique<Names>().release();
  }
  return *if_imported<Names>;
}

}  // namespace baton::python
