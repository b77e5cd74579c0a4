#include "python/src/errors.hpp"

#include <nanobind/stl/string.h>

namespace baton::python {
namespace {

nb::module_ errors() { return nb::module_::import_("baton._errors"); }

}  // namespace

void translate_errors() {
  // Raising runs no Python code, in which a daemon thread could be ended as the interpreter exits.
  PyObject* raised =
      nb::make_tuple(errors().attr("CLASSES"), errors().attr("CutOffError")).release().ptr();
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* classes) {
        const auto raise = [&](const Error& error) {
          const auto both = nb::borrow<nb::tuple>(static_cast<PyObject*>(classes));
          const auto known = nb::borrow<nb::list>(both[0]);
          const auto kind = static_cast<std::size_t>(error.kind());
          const nb::object type = error.is_cut_off()
                                      ? nb::object(both[1])
                                      : nb::object(known[kind < known.size() ? kind : 0]);
          PyErr_SetObject(type.ptr(), to_str(error.message()).ptr());
        };
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          raise(error);
        } catch (const nb::cast_error&) {
          raise({ErrorKind::type_mismatch,
                 "a value is of the wrong type, is out of range, or is text that is not Unicode"});
        }
      },
      raised);
}

nb::object to_exception(const Error& error) {
  return errors().attr("from_native")(static_cast<int>(error.kind()), to_str(error.message()));
}

Error to_error(nb::handle exception) {
  const nb::object described = errors().attr("to_native")(exception);
  return {static_cast<ErrorKind>(nb::cast<int>(described[0])), nb::cast<std::string>(described[1])};
}

nb::str to_str(std::string_view text, const char* handler) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed.
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), handler);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace baton::python
