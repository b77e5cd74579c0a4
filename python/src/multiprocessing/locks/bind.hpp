#pragma once

#include <nanobind/nanobind.h>

namespace baton::python::mp {

void bind_locks(nanobind::module_& module);

}  // namespace baton::python::mp
