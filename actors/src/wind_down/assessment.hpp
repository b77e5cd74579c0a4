#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <vector>

#include "actors/src/wind_down/scope.hpp"
#include "baton/time.hpp"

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

/// Tells a backlog that is being worked off from one that is kept up for ever. Each mailbox has a
/// mark, and falling below it is progress. A mark can be set or raised only for a while, so
/// progress always comes to an end.
class BacklogMarks {
 public:
  BacklogMarks(Deadline start, std::chrono::nanoseconds limit) : start_(start), limit_(limit) {}

  /// Whether any member's backlog is lower than its mark.
  bool have_fallen(const ProcessTree& tree, const Scope& scope, Deadline now);

 private:
  struct Mark {
    Deadline set_at;
    std::uint64_t highest = 0;
    std::uint64_t lowest = 0;  // Since the highest.
  };

  Deadline start_;
  std::chrono::nanoseconds limit_;
  std::map<ActorId, Mark> marks_;
};

}  // namespace baton::detail
