#pragma once

#include <memory>
#include <vector>

#include "baton/detail/spawning.hpp"

namespace baton::detail {

/// How a spawned process makes and runs its actor. A binding for another language has its own way.
struct Hosting {
  const std::vector<Hosted>& types;
  /// Makes the one of `types` that was chosen. If it takes `parent`, it has to answer that with a
  /// ref to the actor.
  FunctionRef<Result<std::unique_ptr<Behavior>>(const Node&, const Hosted&, const Reader& arguments,
                                                Responder& parent)>
      make;
  /// Has the calling thread be the actor's dedicated one.
  bool on_this_thread = false;
  /// How the program lists its types, for errors.
  std::string_view listing = "baton::host<...>";
  /// Takes the log's errors once the parent is lost.
  void (*on_orphan_log)(LogLevel level, std::string_view text) = nullptr;
};

int serve_parent(const Hosting& hosting);

}  // namespace baton::detail
