#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <span>

// Methods of Python classes whose bodies are in C++. The class declares each with `@native`, of
// baton/_native.py. A call makes no frame, tuple or dict. All of it needs the GIL.

namespace baton::python {

namespace nb = nanobind;

/// What a method is called with. It is borrowed from the caller.
struct Arguments {
  /// The values of the parameters `names`, of which all but the first `required` default to `None`.
  template <std::size_t kCount>
  [[nodiscard]] std::array<nb::handle, kCount> bind(const std::array<const char*, kCount>& names,
                                                    std::size_t required = 0) const {
    std::array<nb::handle, kCount> values;
    bind(names, required, values);
    return values;
  }
  void bind(std::span<const char* const> names, std::size_t required,
            std::span<nb::handle> values) const;
  void expect_none() const { bind({}, 0, {}); }

  /// A dict, or `None` if there are none.
  [[nodiscard]] nb::object keywords() const;

  nb::handle method;
  nb::handle self;
  std::span<PyObject* const> positional;
  nb::handle keyword_names;  ///< A tuple, or invalid. The values follow the positional ones.
};

/// To raise, it throws, or sets Python's error and gives an invalid object.
using MethodBody = nb::object (*)(const Arguments& arguments);

void def_method(nb::module_& module, const char* name, MethodBody body);

/// Reads one of the `__slots__` of a Python class by its offset, as the interpreter does.
class AttributeReader {
 public:
  AttributeReader(nb::handle type, const char* name);

  /// Raises unless `instance` is of that class and has the attribute.
  [[nodiscard]] nb::object operator()(nb::handle instance) const;

 private:
  nb::object descriptor_;
};

}  // namespace baton::python
