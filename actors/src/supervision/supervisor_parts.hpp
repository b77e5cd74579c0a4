#pragma once

#include <memory>

#include "actors/src/supervision/child_state.hpp"

namespace baton::detail {

enum class ChildKind : std::uint8_t {
  plain,
  /// Each has a restart budget of its own, which ends only that child. They restart side by side.
  pool_member,
};

/// What a `Supervisor` holds. Dropping this does not wait for anything.
struct SupervisorParts {
  static Result<SupervisorParts> start(const Node& node, SupervisorOptions options, ChildKind kind);

  /// Starts a child, from any thread, and gives the ref that outlasts its incarnations.
  Result<StrongRefPtr> adopt(Restart restart, Launch launch, UnsavedNotice unsaved = {}) const;

  StrongRefPtr actor;
  std::shared_ptr<NewChildren> new_children;
};

}  // namespace baton::detail
