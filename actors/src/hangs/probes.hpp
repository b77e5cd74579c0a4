#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "actors/src/hangs/cycle.hpp"
#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

class Actor;
class Hangs;
class Pools;
class Mailbox;

/// Finds the cycles that a node's waits are in, across processes and hosts, and breaks or logs
/// them.
///
/// A probe is a request. The member that it started from answers with the cycle if the probe comes
/// back, and on the answer's way each member whose wait still lasts does its part.
class Probes {
 public:
  Probes(Messaging& messaging, Pools& pools, Hangs& hangs)
      : messaging_(messaging), runtime_(messaging.runtime), pools_(pools), hangs_(hangs) {}

  /// Any thread may call this. The rest is done by the service thread.
  void receive(std::shared_ptr<Mailbox> at, Command command);

  /// From the party of `wait`, along all of its waits.
  void start(const ListedWait& wait);

  /// How many deadlocks a member here has been in.
  [[nodiscard]] std::uint64_t deadlock_count() const noexcept { return deadlocks_; }

 private:
  class Answer;
  class Branch;
  using AnswerPtr = std::shared_ptr<Answer>;

  /// One way on from a member.
  struct Edge {
    Hop hop;
    std::shared_ptr<Target> to;
  };

  void visit_mailbox(Mailbox& mailbox, Probe probe, const AnswerPtr& answer);
  void visit_party(Party party, Probe probe, const AnswerPtr& answer);
  void follow(std::vector<Edge> edges, const Probe& probe, const AnswerPtr& answer);
  [[nodiscard]] bool is_first_visit(const Probe& probe, ActorId member);
  [[nodiscard]] std::shared_ptr<Actor> actor_of(Party party);

  /// False if the member's wait is over.
  bool act_on(Cycle cycle, std::size_t member);
  /// For a cycle that a full pool closes: whether its first member is leaving messages from the
  /// last in its mailbox. It sets that member's intake.
  bool holds_mail_of_last(Cycle& cycle);
  void admit_to_forwarder(std::uint64_t number, ActorId sender);
  void relieve(const Cycle& cycle, std::size_t member, Remedy remedy, const ListedWait& wait);
  void report(const Cycle& cycle, std::size_t member);

  Messaging& messaging_;
  Runtime& runtime_;
  Pools& pools_;
  Hangs& hangs_;
  std::set<std::pair<std::uint64_t, ActorId>> visited_;
  std::atomic<std::uint64_t> deadlocks_{0};
};

}  // namespace baton::detail
