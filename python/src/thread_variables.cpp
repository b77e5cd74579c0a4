#include "python/src/thread_variables.hpp"

#include <frameobject.h>

#include <utility>
#include <vector>

// `f_locals` makes a frame object and a dict, which takes longer than a whole message. So frames
// are read in place under the releases of Python whose layout is known.
#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030E0000
#define Py_BUILD_CORE 1  // NOLINT(readability-identifier-naming)
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#endif

namespace baton::python {
namespace {

using ScopeTest = detail::FunctionRef<bool(const Scope&)>;

constexpr int kMostFrames = 12;

thread_local const NativeScope* innermost_native_scope = nullptr;

#if PY_VERSION_HEX < 0x030B0000

bool any_frame(PyObject* /*target*/, ScopeTest test) {
  const PyFrameObject* frame = PyEval_GetFrame();
  for (int depth = 0; depth < kMostFrames && frame != nullptr; ++depth, frame = frame->f_back) {
    const std::span variables(&frame->f_localsplus[0], frame->f_valuestack);
    if (test({variables, frame->f_locals, frame->f_globals})) return true;
  }
  return false;
}

#elif PY_VERSION_HEX < 0x030E0000

#if PY_VERSION_HEX < 0x030D0000
_PyInterpreterFrame* innermost_frame() { return PyThreadState_Get()->cframe->current_frame; }
int count_variables(_PyInterpreterFrame* frame) { return frame->f_code->co_nlocalsplus; }
#else
_PyInterpreterFrame* innermost_frame() { return PyThreadState_Get()->current_frame; }
int count_variables(_PyInterpreterFrame* frame) { return _PyFrame_GetCode(frame)->co_nlocalsplus; }
#endif

bool any_frame(PyObject* /*target*/, ScopeTest test) {
  int left = kMostFrames;
  for (auto* frame = innermost_frame(); frame != nullptr && left != 0; frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
    const std::span variables(&frame->localsplus[0], count_variables(frame));
    if (test({variables, frame->f_locals, frame->f_globals})) return true;
    --left;
  }
  return false;
}

#else

namespace nb = nanobind;

/// Tells which of the variables that `f_locals` shows for one object are references of their own.
class OwnReferences {
 public:
  bool has_next(nb::handle name, nb::handle code) {
    const bool is_known = names_.contains(name);
    names_.add(name);
    // A parameter may borrow the reference of a caller's variable.
    if (std::exchange(was_parameter_, is_parameter(name, code))) return false;
    // A variable that an inner function uses is one reference, though both frames show it.
    const auto is_among = [&](const char* list) {
      return PySequence_Contains(nb::getattr(code, list).ptr(), name.ptr()) != 0;
    };
    return !is_known || !(is_among("co_cellvars") || is_among("co_freevars"));
  }

 private:
  static bool is_parameter(nb::handle name, nb::handle code) {
    const auto* const fields = reinterpret_cast<PyCodeObject*>(code.ptr());
    const nb::tuple names = code.attr("co_varnames");
    for (int index = 0; index < fields->co_argcount + fields->co_kwonlyargcount; ++index) {
      if (name.equal(names[index])) return true;
    }
    return false;
  }

  nb::set names_;
  bool was_parameter_ = false;
};

/// The values in `locals`, a function's `f_locals`, which its frame keeps alive.
std::vector<PyObject*> values_in(nb::handle locals, nb::handle code, PyObject* target,
                                 OwnReferences& own) {
  const auto items = nb::steal<nb::list>(PyMapping_Items(locals.ptr()));
  if (!items.is_valid()) throw nb::python_error();
  std::vector<PyObject*> values;
  for (const nb::handle item : items) {
    PyObject* const value = PyTuple_GET_ITEM(item.ptr(), 1);
    if (PyCell_Check(value)) continue;  // It may be that of a variable which is counted here.
    if (value != target || own.has_next(PyTuple_GET_ITEM(item.ptr(), 0), code)) {
      values.push_back(value);
    }
  }
  return values;
}

bool any_frame(PyObject* target, ScopeTest test) {
  OwnReferences own;
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int depth = 0; depth < kMostFrames && frame.is_valid(); ++depth) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const auto code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
    const nb::object locals = frame.attr("f_locals");
    const nb::object globals = frame.attr("f_globals");
    const bool is_function = PyFrameLocalsProxy_Check(locals.ptr());
    const auto values =
        is_function ? values_in(locals, code, target, own) : std::vector<PyObject*>();
    if (test({values, is_function ? nullptr : locals.ptr(), globals.ptr()})) return true;
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return false;
}

#endif

}  // namespace

NativeScope::NativeScope(std::span<PyObject* const> objects) noexcept
    : objects_(objects), outer_(std::exchange(innermost_native_scope, this)) {}

NativeScope::~NativeScope() { innermost_native_scope = outer_; }

bool any_scope(PyObject* target, ScopeTest test) {
  if (any_frame(target, test)) return true;
  for (const auto* scope = innermost_native_scope; scope != nullptr; scope = scope->outer_) {
    if (test({scope->objects_})) return true;
  }
  return false;
}

}  // namespace baton::python
