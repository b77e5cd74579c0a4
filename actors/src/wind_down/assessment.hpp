#pragma once

#include <cstdint>
#include <vector>

#include "actors/src/wind_down/scope.hpp"

namespace baton::detail {

/// What one survey says of a wind-down's members.
struct Assessment {
  Assessment(const ProcessTree& tree, const Scope& scope);

  /// Equal for two surveys if nothing has happened to any member in between.
  std::uint64_t activity = 0;

  /// Those that run, or wait for something that is at work or cannot be seen.
  std::vector<const MailboxStatus*> busy;
  /// The waits to cut if nothing happens. Any that depend on these are left out, for they may yet
  /// succeed, unless they form a cycle.
  std::vector<ActorId> blocked;
  bool has_rechecked = true;
  /// Whether something that is no member, such as a user's thread, might end one of those waits.
  bool has_bystanders = false;

  /// The non-members that may have a member's message, and may send to a member.
  std::vector<const MailboxStatus*> intermediaries;
};

}  // namespace baton::detail
