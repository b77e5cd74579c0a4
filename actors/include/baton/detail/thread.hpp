#pragma once

#include <sys/types.h>

#include <thread>

#include "baton/detail/unique_function.hpp"
#include "baton/result.hpp"

namespace baton::detail {

/// A thread called `name`, which has at most 15 bytes. `exhausted` if the system has none to give.
/// It blocks the signals that are sent to the process, but a child that it forks does not.
Result<std::thread> start_thread(const char* name, UniqueFunction<void()> body);

/// Whether the thread with that id is running a `body` of `start_thread`'s.
bool is_library_thread(pid_t id) noexcept;

/// Gives a thread from `start_thread` the mask of the program's thread that it stems from.
void restore_signal_mask() noexcept;

}  // namespace baton::detail
