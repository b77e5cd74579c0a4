#pragma once

#include <string_view>

#include "actors/src/runtime/runtime.hpp"

// For a binding that sends a spawned process's own log to its parent.

namespace baton::detail {

/// Sends `line` to the parent's log. False if there is no parent, or it has gone.
bool post_to_parents_log(Runtime& runtime, std::string_view line);

/// Waits until what was posted is in the link, and so outlasts this process. False if the parent
/// has not made room within `patience`.
bool flush_to_parent(Runtime& runtime, Timeout patience);

}  // namespace baton::detail
