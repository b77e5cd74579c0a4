#include "python/src/errors.hpp"

#include <nanobind/stl/string.h>

#include "baton/detail/codec.hpp"
#include "python/src/imports.hpp"

namespace baton::python {
namespace {

nb::module_ errors() { return nb::module_::import_("baton._errors"); }

// Found ahead of time, so that raising runs no Python code, in which a daemon thread could be ended
// as the interpreter exits.
struct ErrorClasses {
  nb::list by_kind = nb::borrow<nb::list>(from_python("baton._errors", "CLASSES"));
  nb::object cut_off = from_python("baton._errors", "CutOffError");
  nb::object rethrow = nb::cpp_function([] { throw; });
};

}  // namespace

void translate_errors() {
  imported<ErrorClasses>();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_python_error(error);
    } catch (const nb::cast_error&) {
      set_python_error(
          {ErrorKind::type_mismatch,
           "a value is of the wrong type, is out of range, or is text that is not Unicode"});
    }
  });
}

void set_python_error(const Error& error) {
  if (!detail::ErrorAccess::details(error).empty()) [[unlikely]] {
    const nb::object exception = to_exception(error);
    return PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
  const auto& classes = imported<ErrorClasses>();
  const auto kind = static_cast<std::size_t>(error.kind());
  const nb::object type =
      error.is_cut_off() ? classes.cut_off
                         : nb::object(classes.by_kind[kind < classes.by_kind.size() ? kind : 0]);
  PyErr_SetObject(type.ptr(), to_str(error.message()).ptr());
}

nb::python_error current_python_error() {
  Py_XDECREF(PyObject_CallNoArgs(imported<ErrorClasses>().rethrow.ptr()));
  return {};
}

nb::object to_exception(const Error& error) {
  return from_python("baton._future", "rebuild")(to_failure(error));
}

nb::object to_failure(const Error& error) {
  const std::string_view pickle = detail::ErrorAccess::details(error);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed.
  const nb::object pickled =
      pickle.empty() ? nb::none() : nb::object(nb::bytes(pickle.data(), pickle.size()));
  return nb::make_tuple(static_cast<int>(error.kind()), to_str(error.message()), pickled);
}

Error to_error_with_pickle(nb::handle exception) {
  Error error = to_error(exception);
  // One such as SystemExit would end whoever is told of it.
  if (PyErr_GivenExceptionMatches(exception.ptr(), PyExc_Exception) == 0) return error;
  const nb::object pickled = from_python("baton._future", "describe")(exception)[2];
  if (pickled.is_none() || nb::len(pickled) > detail::kMaxMessageBytes / 2) return error;
  return detail::ErrorAccess::with_details(error, from_bytes(nb::cast<nb::bytes>(pickled)));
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
