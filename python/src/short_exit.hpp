#pragma once

namespace baton::python {

/// Has `exit` end the process once it has run the handlers that are registered after this call, and
/// flushed the streams. It runs all as usual if a library that is loaded later has a destructor
/// function, since those come last.
void skip_earlier_exit_handlers();

}  // namespace baton::python
