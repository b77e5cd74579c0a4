#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "baton/error.hpp"

// Between `baton::Error` and the exceptions of baton/_errors.py. All of it needs the GIL.

namespace baton::python {

namespace nb = nanobind;

/// From now on, an `Error` that leaves a bound function is raised as the class for its kind.
/// So is a cast that fails, as a `type_mismatch`.
void translate_errors();

/// Sets Python's error as throwing `error` out of a bound function would, at less cost.
void set_python_error(const Error& error);
/// In a `catch` block: what Python would raise if the exception left a bound function.
nb::python_error current_python_error();

nb::object to_exception(const Error& error);
Error to_error(nb::handle exception);
/// The same, and the error is raised as that exception, for as long as it keeps its details.
Error to_error_with_pickle(nb::handle exception);
/// As `Failure` in baton/_future.py.
nb::object to_failure(const Error& error);

/// Text from the core, in which a name or a clipped message may not be UTF-8. `handler` is
/// Python's name for what becomes of such bytes.
nb::str to_str(std::string_view text, const char* handler = "replace");

/// A path or the like, as `os.fsencode` gave it.
inline std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace baton::python
