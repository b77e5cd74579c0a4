#pragma once

#include <nanobind/nanobind.h>

#include "baton/detail/stream_reader.hpp"

namespace baton::python {

/// A new `baton.Stream`, which keeps `owner` alive.
nanobind::object to_stream(detail::StreamReader reader, nanobind::handle owner);

}  // namespace baton::python
