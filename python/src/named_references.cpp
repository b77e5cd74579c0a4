#include "python/src/named_references.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory_resource>
#include <unordered_set>
#include <vector>

#include "python/src/thread_variables.hpp"

namespace baton::python {
namespace {

/// As in `self.slots[index]["obs"]`, where an instance's dict is a step too.
constexpr int kMostSteps = 5;
/// Looking at these takes about as long as copying the smallest array that is worth moving.
constexpr int kMostReferentsPerFrame = 2048;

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

/// Looks for references to one object in containers. None is counted twice. It runs no Python code,
/// so nothing that it has met can end.
class ContainerSearch {
 public:
  ContainerSearch(PyObject* target, PyObject* holder, Py_ssize_t missing)
      : target_(target), missing_(missing) {
    met_.insert(holder);
  }

  /// Whether none is missing afterwards.
  bool search(const Scope& scope) {
    for (PyObject* const variable : scope.variables) {
      if (variable == nullptr || variable == target_) continue;
      if (PyCell_Check(variable) == 0) {
        meet(variable);
      } else if (PyCell_GET(variable) != nullptr && met_.insert(variable).second) {
        meet(PyCell_GET(variable));
      }
    }
    if (scope.locals != nullptr) meet(scope.locals);
    search_containers();
    if (scope.globals != nullptr) meet(scope.globals);
    search_containers();
    return missing_ == 0;
  }

 private:
  void meet(PyObject* object) {
    if (object == target_) {
      --missing_;
    } else if (PyType_IS_GC(Py_TYPE(object))) {
      next_.push_back(object);
    }
  }

  void search_containers() {
    const visitproc visit = [](PyObject* object, void* self) {
      auto& search = *static_cast<ContainerSearch*>(self);
      search.meet(object);
      return --search.left_ <= 0 || search.missing_ <= 0 ? 1 : 0;
    };
    left_ = kMostReferentsPerFrame;
    std::size_t at = 0;
    for (int step = 0; step < kMostSteps; ++step) {
      for (const std::size_t end = next_.size(); at < end && left_ > 0 && missing_ > 0; ++at) {
        PyObject* const container = next_[at];
        if (is_plain_container(container) && met_.insert(container).second) {
          Py_TYPE(container)->tp_traverse(container, visit, this);
        }
      }
    }
    next_.clear();
  }

  PyObject* target_;
  Py_ssize_t missing_;
  int left_ = 0;
  std::array<std::byte, 4096> buffer_{};
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  std::pmr::unordered_set<PyObject*> met_{&memory_};
  std::pmr::vector<PyObject*> next_{&memory_};
};

}  // namespace

bool is_only_named(nb::handle object, nb::handle holder, int known) {
  traversal_of_python_classes();  // Now, because its first call may run Python code.
  PyObject* const target = object.ptr();
  Py_ssize_t missing = Py_REFCNT(target) - known - 1;
  const auto count_variables = [&](const Scope& scope) {
    missing -= std::ranges::count(scope.variables, target);
    return missing <= 0;
  };
  if (missing <= 0 || any_scope(target, count_variables)) return missing == 0;
  ContainerSearch containers(target, holder.ptr(), missing);
  return any_scope(target, [&](const Scope& scope) { return containers.search(scope); });
}

}  // namespace baton::python
