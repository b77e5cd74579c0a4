#pragma once

#include "actors/src/binding/binding.hpp"

namespace baton::detail {
class Actor;
}

namespace baton::python {

/// Has an actor on the main thread run Python's signal handlers when a signal comes. Python runs
/// them only between its own instructions, and an idle actor runs none.
class SignalWakeup {
 public:
  /// On the actor's thread, with the GIL. Without descriptors to spare, it does nothing.
  explicit SignalWakeup(detail::Actor& actor);

 private:
  detail::ServiceThread::Watch watch_;
};

}  // namespace baton::python
