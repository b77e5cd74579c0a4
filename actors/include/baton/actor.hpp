#pragma once

// An actor is a plain struct that lists the messages it accepts, and handles one at a time:
//
//     struct Counter {
//       using Accepts = baton::Messages<int>;
//       int handle(int more) { return total += more; }
//       int total = 0;
//     };
//
// What `handle` returns is the reply: nothing, a message, a `Future`, a `Task` or a `Generator` of
// one, or a `Result`, whose error fails that request alone. An exception ends the actor, never the
// process.
//
// It may have any of these hooks:
// - `on_start()` runs first, and may return a `Result<void>`.
// - `on_stop(const Reason&)` runs last, for any reason, unless the process dies.
// - `on_down(Down)`: an actor that it monitors has ended.
// - `on_stalled(Stalled)`: an actor that it monitors in another process has stalled.
// - `on_undelivered(Undelivered)`: a `Context::tell` has failed.
//
// Each handler and hook may take a `Context&` as its last parameter.

namespace baton {

/// For an actor's `using Accepts = Messages<A, B>`: it has a `handle` for each.
template <class... Ms>
struct Messages {};

/// False on a shared worker, where a call that would have to wait fails with `would_block`. Code
/// that sends a request and then waits for the reply can ask first, and so refuse before it acts.
[[nodiscard]] bool may_block() noexcept;

}  // namespace baton
