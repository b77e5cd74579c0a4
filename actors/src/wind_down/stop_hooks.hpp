#pragma once

#include "baton/detail/unique_function.hpp"

namespace baton::detail {

class Surveyor;

/// For a node that has told its actors and children to end at once. Waits for them until the time
/// that `Runtime::hurry` has set, and after that for as long as an `on_stop` runs anywhere below
/// it: up to its `stop_timeout`, and while it `spares_stop_hooks`. `on_survey` may be null.
void await_stop_hooks(Surveyor& surveyor, const UniqueFunction<void()>& on_survey);

}  // namespace baton::detail
