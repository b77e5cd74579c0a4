#pragma once

namespace baton::detail {

/// Has `on_sigterm` called as the handler of the next SIGTERM, after which the action is the
/// default again, as it is in a forked child. False, with nothing changed, unless the action is the
/// default now. Only for a process that Baton runs or Python's: a node by itself handles no signal.
bool catch_sigterm(void (*on_sigterm)());

/// If the program has a handler of its own for SIGTERM, has `on_sigterm` called before it each
/// time, until the program sets another.
void overhear_sigterm(void (*on_sigterm)());

}  // namespace baton::detail
