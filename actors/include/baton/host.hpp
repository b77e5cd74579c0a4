#pragma once

#include <optional>

#include "baton/detail/spawning.hpp"

namespace baton {

/// Begin `main` with `if (auto code = baton::host<A, B>(argc, argv)) return *code;`, naming each
/// actor and pipeline role that may get a process of its own.
///
/// In a process that a node has spawned, it runs the actor and gives the exit code once the actor
/// or the parent has ended. If a handler is still running half a second after the parent has, it
/// ends the process itself. Unless the program has an action for SIGTERM, that lets the actor
/// finish its work first. In any other process it returns nothing, at once.
template <class... Types>
[[nodiscard("return the code from main")]] std::optional<int> host(int /*argc*/, char** /*argv*/) {
  if (!detail::is_spawned_process()) return std::nullopt;
  return detail::serve_parent({detail::hosted<Types>()...});
}

}  // namespace baton
