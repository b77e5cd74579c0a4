#pragma once

#include <span>

#include "baton/detail/function_ref.hpp"
#include "baton/time.hpp"
#include "baton/value.hpp"

// The arrays beside a pickle, when they are too many for a message to describe one by one. Their
// layouts and labels go into a table, which travels as a tensor and so has no limit. So do the
// bytes of small blocks that are not shared, which then are none of the message's storages.

namespace baton::python {

/// The table of `items`, and then the blocks and other values that it names. Needs the GIL, and
/// waits up to `timeout` for room in the pool. It takes the items' contents.
Value::List to_table(std::span<Value> items, Timeout timeout);

/// Calls `each` with the items of which `to_table` made `parts`. Views of one block are such again.
void from_table(Value::List& parts, detail::FunctionRef<void(Value&)> each);

}  // namespace baton::python
