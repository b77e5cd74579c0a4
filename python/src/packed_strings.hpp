#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "baton/time.hpp"
#include "baton/value.hpp"

// Strings on their way to and from a replay: see patterns/src/replay/packed_strings.hpp. Both
// functions need the GIL.

namespace baton::python {

/// Empty unless `object` is a string that a message would copy at length or not carry at all, or is
/// a list, tuple or array of strings in records that are stacked. Waits up to `timeout` for room.
std::optional<Value> pack_if_strings(nanobind::handle object, bool is_stacked, Timeout timeout);

/// A `str` or `bytes`, or lists of those.
nanobind::object unpack_strings(const Value& packed);

}  // namespace baton::python
