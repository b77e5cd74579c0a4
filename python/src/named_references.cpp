#include "python/src/named_references.hpp"

#include <frameobject.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_set>
#include <utility>
#include <vector>

namespace baton::python {
namespace {

constexpr int kMostFrames = 12;
/// As in `self.slots[index]["obs"]`, where an instance's dict is a step too.
constexpr int kMostSteps = 5;
/// Looking at these takes about as long as copying the smallest array that is worth moving.
constexpr int kMostReferentsPerFrame = 2048;

/// From Python 3.14 a parameter may be no reference of its own, but borrow a caller's variable's.
constexpr bool kParametersMayBorrow = PY_VERSION_HEX >= 0x030E0000;

bool is_parameter(nb::handle name, nb::handle code) {
  const auto* const fields = reinterpret_cast<PyCodeObject*>(code.ptr());
  const nb::tuple names = code.attr("co_varnames");
  for (int index = 0; index < fields->co_argcount + fields->co_kwonlyargcount; ++index) {
    if (name.equal(names[index])) return true;
  }
  return false;
}

/// No guarded static: making a class may let go of the GIL, and a thread at the guard would keep
/// it.
traverseproc traversal_of_python_classes() {
  static traverseproc known = nullptr;
  if (known == nullptr) [[unlikely]] {
    const nb::handle type(reinterpret_cast<PyObject*>(&PyType_Type));
    const nb::object plain = type("Plain", nb::tuple(), nb::dict());
    known = reinterpret_cast<PyTypeObject*>(plain.ptr())->tp_traverse;
  }
  return known;
}

/// Whether it is known to hold references, and no address that depends on one.
bool is_plain_container(PyObject* object) {
  if (PyObject_IS_GC(object) == 0) return false;
  const PyTypeObject* type = Py_TYPE(object);
  while (type->tp_traverse == traversal_of_python_classes()) type = type->tp_base;
  if (type == &PyBaseObject_Type || type == &PyDict_Type || type == &PyList_Type ||
      type == &PyTuple_Type) {
    return true;
  }
  return std::ranges::any_of(
      std::array{"collections.deque", "collections.OrderedDict", "collections.defaultdict",
                 "types.SimpleNamespace", "typing.Generic"},
      [&](const char* name) { return std::strcmp(type->tp_name, name) == 0; });
}

/// Counts the references to one object that it finds. None is counted twice.
class NameCount {
 public:
  NameCount(const nb::list& holder, int known)
      : target_(PyList_GET_ITEM(holder.ptr(), 0)), found_(known + 1), met_{holder.ptr()} {}

  [[nodiscard]] bool is_complete() const { return found_ == Py_REFCNT(target_); }

  void search(PyFrameObject* frame) {
    const nb::handle object(reinterpret_cast<PyObject*>(frame));
    const auto code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const nb::object variables = object.attr("f_locals");
    if ((reinterpret_cast<PyCodeObject*>(code.ptr())->co_flags & CO_OPTIMIZED) != 0) {
      count_variables(variables, code);
    } else {
      meet(variables.ptr());
    }
    left_ = kMostReferentsPerFrame;
    search_containers();
    if (is_complete()) return;
    meet(nb::object(object.attr("f_globals")).ptr());
    left_ = kMostReferentsPerFrame;
    search_containers();
  }

 private:
  void count_variables(nb::handle variables, nb::handle code) {
    // Before Python 3.13 it is a copy that the frame keeps, which would keep its values alive.
    const bool is_own_copy = PyDict_CheckExact(variables.ptr()) && Py_REFCNT(variables.ptr()) == 2;
    const auto items = nb::steal<nb::list>(PyMapping_Items(variables.ptr()));
    if (!items.is_valid()) throw nb::python_error();
    for (const nb::handle item : items) {
      PyObject* const value = PyTuple_GET_ITEM(item.ptr(), 1);
      if (value != target_) {
        meet(value);
      } else if (is_new_variable(PyTuple_GET_ITEM(item.ptr(), 0), code)) {
        ++found_;
      }
    }
    if (is_own_copy) PyDict_Clear(variables.ptr());
  }

  /// A variable that an inner function uses is one reference, though both frames show it.
  bool is_new_variable(nb::handle name, nb::handle code) {
    const bool is_known = names_.contains(name);
    names_.add(name);
    if (kParametersMayBorrow && std::exchange(was_parameter_, is_parameter(name, code)))
      return false;
    const auto is_among = [&](const char* list) {
      return PySequence_Contains(nb::getattr(code, list).ptr(), name.ptr()) != 0;
    };
    return !is_known || !(is_among("co_cellvars") || is_among("co_freevars"));
  }

  void meet(PyObject* object) {
    if (is_plain_container(object) && !met_.contains(object)) next_.push_back(nb::borrow(object));
  }

  void search_containers() {
    const visitproc visit = [](PyObject* object, void* self) {
      auto& count = *static_cast<NameCount*>(self);
      object == count.target_ ? static_cast<void>(++count.found_) : count.meet(object);
      return --count.left_ <= 0 || count.is_complete() ? 1 : 0;
    };
    for (int step = 0; step < kMostSteps; ++step) {
      for (nb::object& container : std::exchange(next_, {})) {
        if (left_ <= 0 || is_complete()) break;
        PyObject* const raw = container.ptr();
        if (!met_.insert(raw).second) continue;
        searched_.push_back(std::move(container));
        Py_TYPE(raw)->tp_traverse(raw, visit, this);
      }
    }
    next_.clear();
  }

  PyObject* target_;
  Py_ssize_t found_;
  int left_ = 0;
  bool was_parameter_ = false;  // The last variable, which may then stand for the next.
  nb::set names_;
  std::unordered_set<PyObject*> met_;
  std::vector<nb::object> searched_;  // So that no address in `met_` comes to mean another.
  std::vector<nb::object> next_;
};

}  // namespace

bool is_only_named(const nb::list& holder, int known) {
  if (holder.size() != 1) throw nb::value_error("expected a list of one object");
  NameCount count(holder, known);
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int depth = 0; depth < kMostFrames && frame.is_valid() && !count.is_complete(); ++depth) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    count.search(raw);
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return count.is_complete();
}

}  // namespace baton::python
