#pragma once

// Processes take turns at a debugger's prompt by a lock on one byte of /dev/tty, whose place is
// their session's id. The kernel ends the lock with its holder, and any node can see it.

namespace baton::detail {

/// Takes the lock through `terminal`, an open /dev/tty. False if another has it.
[[nodiscard]] bool try_lock_prompt(int terminal) noexcept;
void unlock_prompt(int terminal) noexcept;

/// Whether a process of this terminal is at a prompt. Any actor may be waiting for that one, so no
/// time counts against any meanwhile. It makes system calls.
[[nodiscard]] bool is_debugger_at_prompt() noexcept;

}  // namespace baton::detail
