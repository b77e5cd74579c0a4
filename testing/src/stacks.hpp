#pragma once

#include <string>

namespace baton::detail {

/// The stack of every thread but the caller's, with ranks first and equal stacks shown once. It
/// borrows SIGURG, so a system call in another thread may fail with EINTR.
std::string stacks_of_other_threads();

}  // namespace baton::detail
