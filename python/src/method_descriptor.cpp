#include "python/src/method_descriptor.hpp"

#include <structmember.h>

#include <algorithm>

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

struct MethodDescriptor {
  PyObject header;
  vectorcallfunc vectorcall;
  PyObject* dict;  // The declaration's name, docstring and types.
  PyObject* weak_references;
  MethodBody body;
};

[[noreturn]] void throw_bad_call(nb::handle method, const char* problem, nb::handle name) {
  PyErr_Format(PyExc_TypeError, "%S() %s %R", nb::getattr(method, "__qualname__").ptr(), problem,
               name.ptr());
  throw nb::python_error();
}

PyObject* call_body(PyObject* method, PyObject* const* values, std::size_t flagged_count,
                    PyObject* keyword_names) {
  try {
    const std::span given(values, PyVectorcall_NARGS(flagged_count));
    if (given.empty()) throw_bad_call(method, "is missing the argument", nb::str("self"));
    const Arguments arguments{method, given[0], given.subspan(1), keyword_names};
    return reinterpret_cast<MethodDescriptor*>(method)->body(arguments).release().ptr();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    current_python_error().restore();
  }
  return nullptr;
}

PyObject* bind_to_instance(PyObject* method, PyObject* instance, PyObject* /*type*/) {
  const bool is_unbound = instance == nullptr || instance == Py_None;
  return is_unbound ? Py_NewRef(method) : PyMethod_New(method, instance);
}

/// As a function is pickled.
PyObject* reduce_to_name(PyObject* method, PyObject* /*unused*/) {
  return PyObject_GetAttrString(method, "__qualname__");
}

}  // namespace

void Arguments::bind(std::span<const char* const> names, std::size_t required,
                     std::span<nb::handle> values) const {
  if (positional.size() > names.size()) {
    throw_bad_call(method, "got too many arguments: it takes", nb::int_(names.size()));
  }
  std::ranges::copy(positional, values.begin());
  PyObject* const* value = positional.data() + positional.size();
  for (Py_ssize_t index = 0; keyword_names && index < Py_SIZE(keyword_names.ptr()); ++index) {
    PyObject* const keyword = PyTuple_GET_ITEM(keyword_names.ptr(), index);
    const auto found = std::ranges::find_if(names, [&](const char* name) {
      return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
    });
    if (found == names.end()) throw_bad_call(method, "got an unexpected keyword argument", keyword);
    nb::handle& place = values[found - names.begin()];
    if (place) throw_bad_call(method, "got multiple values for argument", keyword);
    place = value[index];
  }
  for (std::size_t index = positional.size(); index < names.size(); ++index) {
    if (values[index]) continue;
    if (index < required) throw_bad_call(method, "is missing the argument", nb::str(names[index]));
    values[index] = Py_None;
  }
}

nb::object Arguments::keywords() const {
  if (!keyword_names || Py_SIZE(keyword_names.ptr()) == 0) return nb::none();
  nb::dict given;
  PyObject* const* value = positional.data() + positional.size();
  for (const nb::handle name : nb::borrow<nb::tuple>(keyword_names)) {
    given[name] = nb::handle(*value++);
  }
  return given;
}

AttributeReader::AttributeReader(nb::handle type, const char* name) : descriptor_(type.attr(name)) {
  if (!Py_IS_TYPE(descriptor_.ptr(), &PyMemberDescr_Type)) throw nb::type_error(name);
}

nb::object AttributeReader::operator()(nb::handle instance) const {
  const auto* const member = reinterpret_cast<PyMemberDescrObject*>(descriptor_.ptr());
  if (PyObject_TypeCheck(instance.ptr(), member->d_common.d_type) != 0) {
    auto* const place = reinterpret_cast<char*>(instance.ptr()) + member->d_member->offset;
    if (PyObject* const value = *reinterpret_cast<PyObject**>(place)) return nb::borrow(value);
  }
  return descriptor_.attr("__get__")(instance);
}

void def_method(nb::module_& module, const char* name, MethodBody body) {
  const nb::object type = module.attr("MethodDescriptor");
  auto* const method =
      reinterpret_cast<MethodDescriptor*>(PyType_GenericAlloc(as_type(type), 0));  // Never freed.
  if (method == nullptr) throw nb::python_error();
  method->vectorcall = call_body;
  method->body = body;
  module.attr(name) = nb::handle(&method->header);
}

void bind_method_descriptor(nb::module_& module) {
  static std::array members{
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(MethodDescriptor, vectorcall),
                  READONLY, nullptr},
      PyMemberDef{"__dictoffset__", T_PYSSIZET, offsetof(MethodDescriptor, dict), READONLY,
                  nullptr},
      PyMemberDef{"__weaklistoffset__", T_PYSSIZET, offsetof(MethodDescriptor, weak_references),
                  READONLY, nullptr},
      PyMemberDef{}};
  static std::array properties{
      PyGetSetDef{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, PyGetSetDef{}};
  static std::array methods{PyMethodDef{"__reduce__", reduce_to_name, METH_NOARGS, nullptr},
                            PyMethodDef{}};
  std::array slots{PyType_Slot{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                   PyType_Slot{Py_tp_descr_get, reinterpret_cast<void*>(bind_to_instance)},
                   PyType_Slot{Py_tp_members, members.data()},
                   PyType_Slot{Py_tp_getset, properties.data()},
                   PyType_Slot{Py_tp_methods, methods.data()},
                   PyType_Slot{}};
  // With the first two flags, the interpreter caches the lookup and makes no bound method.
  PyType_Spec spec{"baton._core.MethodDescriptor", sizeof(MethodDescriptor), 0,
                   Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_DEFAULT |
                       Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  module.attr("MethodDescriptor") = checked(PyType_FromSpec(&spec));
}

}  // namespace baton::python
