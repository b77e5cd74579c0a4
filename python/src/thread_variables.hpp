#pragma once

#include <nanobind/nanobind.h>

#include <span>

#include "baton/detail/function_ref.hpp"

// The variables of the calling thread's functions. All of it needs the GIL.

namespace baton::python {

/// What one running function has names for. It is good until Python code next runs.
struct Scope {
  std::span<PyObject* const> variables;  ///< Null where unbound. An enclosed one may be a cell.
  PyObject* locals = nullptr;            ///< A mapping with more, as at the top level. May be null.
  PyObject* globals = nullptr;           ///< May be null.
};

/// While it exists, `objects` are variables of the calling thread: as the arguments are that C++
/// holds while it calls a handler. Each has to be null, or a reference of its own.
class NativeScope {
 public:
  explicit NativeScope(std::span<PyObject* const> objects) noexcept;
  NativeScope(const NativeScope&) = delete;
  NativeScope& operator=(const NativeScope&) = delete;
  ~NativeScope();

 private:
  friend bool any_scope(PyObject* target, detail::FunctionRef<bool(const Scope&)> test);

  std::span<PyObject* const> objects_;
  const NativeScope* outer_;
};

/// Shows `test` the innermost dozen scopes and then the native ones, until it gives true. Each time
/// that `target` is among the variables stands for a different reference to it.
bool any_scope(PyObject* target, detail::FunctionRef<bool(const Scope&)> test);

}  // namespace baton::python
