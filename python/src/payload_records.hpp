#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>
#include <string>

#include "baton/detail/small_vector.hpp"

// The fields of a dataclass or a named tuple, read and restored as pickle would its state.

namespace baton::python {

namespace nb = nanobind;

using FieldValues = detail::SmallVector<nb::object, 8>;

/// Where the objects of one class keep their state: a `Storage` of baton/_arrays/record_state.py.
class RecordStorage {
 public:
  explicit RecordStorage(nb::handle storage);

  [[nodiscard]] const nb::tuple& fields() const noexcept { return fields_; }

  /// Adds the fields of `object` to `values`, and to `unset` the names of those that only its class
  /// has, with spaces between. False if its state is more than those, or other than they show.
  [[nodiscard]] bool read(nb::handle object, FieldValues& values, std::string& unset) const;

  /// An object as another Python process had it. As in unpickling, no `__init__` runs.
  [[nodiscard]] nb::object restore(nb::handle cls, const nb::tuple& values) const;

 private:
  nb::tuple fields_;
  nb::tuple field_slots_;
  nb::tuple other_slots_;
  bool has_dict_;
  bool is_tuple_;
};

}  // namespace baton::python
