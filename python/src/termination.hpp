#pragma once

#include <nanobind/nanobind.h>

// What a Python process that SIGTERM ends does for its children, and what such a child does then.

namespace baton::python {

/// Call it before an actor gets a process. If SIGTERM then ends this one by its default action, the
/// actor finishes its mailbox. If the program handles the signal, the actor stays for it.
void tell_actors_of_sigterm(bool is_supervised);

void bind_termination(nanobind::module_& module);

}  // namespace baton::python
