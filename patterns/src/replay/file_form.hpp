#pragma once

#include "baton/value.hpp"

// The form of a replay's records, as its file has it. A container is an array that begins with a
// word for its kind, so the file holds none of the labels by which messages name Python's types.

namespace baton::detail::replay {

/// Leaves out the definitions of classes, which are code.
Result<Value> form_to_file(const Value& form);

/// Whatever the file holds, Python runs no pickle for the result, and imports no module for it.
Result<Value> form_from_file(const Value& stored);

}  // namespace baton::detail::replay
