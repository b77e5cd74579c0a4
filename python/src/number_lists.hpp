#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

// Arguments that are a flat array or a column of numbers, any iterable of them, or one number
// alone. They need the GIL, and raise for anything else with the argument's `name`.

namespace baton::python {

std::vector<std::uint64_t> counts_in(const char* name, nanobind::handle values);

/// An integer that no `double` holds becomes an infinity.
std::vector<double> reals_in(const char* name, nanobind::handle values);

}  // namespace baton::python
