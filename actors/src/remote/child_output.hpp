#pragma once

#include <string_view>

#include "actors/src/runtime/runtime.hpp"

// What a spawned process says, on its way to where it is read.

namespace baton::detail {

/// For a child that has ended: writes the lines that it had begun to this process's own streams.
void print_unfinished_lines(const Peer& child) noexcept;

/// Sends `line` to the parent's log. False if there is no parent, or it has gone.
bool post_to_parents_log(Runtime& runtime, std::string_view line);

/// Waits until what was posted is in the link, and so outlasts this process. False if the parent
/// has not made room within `patience`.
bool flush_to_parent(Runtime& runtime, Timeout patience);

}  // namespace baton::detail
