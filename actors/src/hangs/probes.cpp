#include "actors/src/hangs/probes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/queue.hpp"
#include "actors/src/hangs/hangs.hpp"
#include "actors/src/hangs/holding_waits.hpp"
#include "actors/src/mailbox/forwarder.hpp"
#include "baton/future.hpp"

namespace baton::detail {
namespace {

constexpr std::size_t kLongestCycle = 1024;

/// So many messages have piled up in a cycle that it may never stop making them.
constexpr std::size_t kAlarmingBacklog = std::size_t{1} << 22;

Hop hop_of(Runtime& runtime, Party party, Hop::Role role, std::string name) {
  const Peer& self = *runtime.transport().self();
  return {.id = {self.id(), party}, .name = std::move(name), .pid = self.pid(), .role = role};
}

bool is_of_handler(const ListedWait& wait) {
  return wait.blocks == Blocks::thread || wait.blocks == Blocks::coroutine;
}

/// Whether only the target can end `wait`. A message that waits for a mailbox with room is held up
/// by its GPU work or by the pool, and any of a channel's senders can bring an item.
bool is_edge(const ListedWait& wait, Actor* actor) {
  if (wait.kind == Wait::Kind::memory || wait.kind == Wait::Kind::item) return false;
  // A handler that has returned may have left a task behind.
  if (wait.blocks == Blocks::coroutine && (actor == nullptr || !actor->is_handling())) return false;
  if (wait.kind != Wait::Kind::room || wait.blocks == Blocks::overdraft) return true;
  const auto extra = actor != nullptr ? actor->extra_room(*wait.target) : 0;
  return wait.target->backlog() >= wait.target->profile().capacity + extra;
}

/// For an actor that has an outbox to drain, and no other wait. `before` may be null.
Hop::Intake intake_of(Actor& actor, const Hop* before, bool is_busy) {
  using enum Hop::Intake;
  if (before == nullptr || before->role == Hop::Role::channel || actor.is_stopping()) {
    return is_busy ? flowing : futile;
  }
  const auto sender = tag_of(before->id);
  BoundOverride* bound_override = actor.bound_override();
  if (bound_override == nullptr || !bound_override->admits(sender)) return unadmitted;
  if (is_busy) return flowing;
  if (bound_override->is_out_of_slack()) return out_of_slack;
  return actor.has_mail_from(sender) ? flowing : starved;
}

/// Null at the start.
const Hop* sender_at_end(const std::vector<Hop>& path) {
  return path.empty() ? nullptr : &path[sender_of(path, path.size())];
}

/// As `Hop::is_needed`, for the actor that `path` has come to.
bool is_needed_by(Actor& actor, const std::vector<Hop>& path) {
  const Hop* asker = sender_at_end(path);
  if (asker == nullptr || asker->kind != Wait::Kind::reply || path.back().has_backlog) return true;
  const auto sender = tag_of(asker->id);
  if (actor.has_mail_from(sender)) return true;
  const auto is_from_it = [&](const HandlingPtr& each) { return each->sender == sender; };
  return actor.sender_in_hand() == sender ||
         std::ranges::any_of(actor.handlings().all(), is_from_it);
}

Hop hop_of_actor(Actor& actor, const std::vector<ListedWait>& waits, const std::vector<Hop>& path) {
  auto hop =
      hop_of(actor.runtime(), actor.profile().id.number, Hop::Role::actor, actor.profile().name);
  const auto activity = actor.activity().read();
  hop.handler_age = activity.age.count();
  hop.is_needed = is_needed_by(actor, path);
  const auto holds_handler = [&](const ListedWait& wait) {
    return is_of_handler(wait) && is_edge(wait, &actor);
  };
  if (std::ranges::any_of(waits, holds_handler)) return hop;
  const bool is_busy = activity.in_handler || std::ranges::any_of(waits, is_of_handler);
  hop.intake = intake_of(actor, sender_at_end(path), is_busy);
  return hop;
}

Hop with_wait(Runtime& runtime, Hop hop, const ListedWait& wait) {
  hop.wait_age = (runtime.timers().now() - wait.since).count();
  hop.wait = wait.id;
  hop.kind = wait.kind;
  hop.lets_others_run = wait.blocks == Blocks::coroutine;
  return hop;
}

/// For a probe that has come back, to what is now known to be `start`. Empty if it is no cycle.
Cycle close_at_start(std::vector<Hop> path, const Hop& start) {
  Hop& first = path.front();
  if ((first.intake == Hop::Intake::none) != (start.intake == Hop::Intake::none)) return {};
  // An actor that awaits a timer or a promise of its own has asked itself nothing.
  if (path.size() == 1 && !start.is_needed) return {};
  first.intake = start.intake;
  first.is_needed = start.is_needed;
  return path;
}

/// For a probe that has come to an actor whose pool is full, perhaps of messages that the first
/// member has yet to take. That member looks for itself. Empty if it is known to hold too little.
Cycle close_through_pool(Pools& pools, std::vector<Hop> path, const Hop& last,
                         const ListedWait& wait) {
  if (path.front().id == last.id) return {};
  path.push_back(with_wait(pools.runtime(), last, wait));
  path.back().intake = Hop::Intake::none;
  path.back().is_needed = false;
  // Until then no bound gives way, so the ledger need not be read.
  if (age_of(path) < Wait::kSettled) return path;
  return pools.is_main_holder(wait.allocation, path.front().id.node) ? path : Cycle();
}

}  // namespace

/// The reply that a probe is owed: the first cycle that is given, or else an empty one.
class Probes::Answer {
 public:
  explicit Answer(Responder responder) : responder_(std::move(responder)) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() { give({}); }

  void give(Cycle cycle) { answer(responder_, std::move(cycle)); }

 private:
  Responder responder_;
};

/// Takes the reply to a probe that one member has sent on.
class Probes::Branch final : public ReplyPort {
 public:
  Branch(Probes& probes, std::size_t member, const Hop& hop, AnswerPtr onward)
      : runtime_(probes.runtime_.shared_from_this()),
        probes_(probes),
        member_(member),
        id_(hop.id),
        wait_(hop.wait),
        onward_(std::move(onward)) {}

  void answer(std::uint64_t /*request*/, EnvelopeOffer reply) override {
    auto found = open<Cycle>(*reply);
    if (found.is_err() || member_ >= found->size() || runtime_->inherited()) return;
    if ((*found)[member_].id != id_ || (*found)[member_].wait != wait_) return;
    runtime_->timers().soon(
        [&probes = probes_, member = member_, onward = onward_, cycle = *std::move(found)] {
          if (probes.act_on(cycle, member)) onward->give(cycle);
        });
  }
  void fail(std::uint64_t /*request*/, Error /*error*/) override {}

 private:
  std::shared_ptr<Runtime> runtime_;
  Probes& probes_;
  std::size_t member_;
  ActorId id_;
  std::uint64_t wait_;
  AnswerPtr onward_;
};

void Probes::receive(std::shared_ptr<Mailbox> at, Command command) {
  if (!command.probe || command.probe->path.empty()) return;
  runtime_.timers().soon([this, mailbox = std::move(at), probe = std::move(command.probe),
                          reply = std::make_shared<Answer>(std::move(command.responder))] {
    visit_mailbox(*mailbox, *probe, reply);
  });
}

void Probes::start(const ListedWait& wait) {
  visit_party(wait.party, {.id = random_id(), .leases = messaging_.unused_receivers.of(wait)},
              std::make_shared<Answer>(Responder()));
}

void Probes::visit_mailbox(Mailbox& mailbox, Probe probe, const AnswerPtr& answer) {
  const Profile& profile = mailbox.profile();
  if (mailbox.has_ended() || probe.path.size() >= kLongestCycle) return;
  if (profile.is_actor) return visit_party(profile.id.number, std::move(probe), answer);

  auto* queue = dynamic_cast<channels::Queue*>(&mailbox);
  const auto role = queue != nullptr ? Hop::Role::channel : Hop::Role::forwarder;
  auto hop = hop_of(runtime_, profile.id.number, role, profile.name);
  if (!is_first_visit(probe, hop.id)) return;
  if (const auto next = mailbox.destination()) {
    const Hop& sender = *sender_at_end(probe.path);
    hop.has_backlog = mailbox.traffic().queued != 0;
    if (queue == nullptr && hop.has_backlog && sender.role == Hop::Role::actor &&
        (mailbox.bound_override() == nullptr ||
         !mailbox.bound_override()->admits(tag_of(sender.id)))) {
      hop.intake = Hop::Intake::unadmitted;
    }
    return follow({{std::move(hop), next->target()}}, probe, answer);
  }
  if (queue == nullptr) return;
  hop.kind = Wait::Kind::item;
  probe.path.push_back(std::move(hop));
  const auto holder = queue->holder().read();
  if (std::ranges::count(probe.leases, holder.lease) != 0) return answer->give(probe.path);
  if (holder.party != 0) visit_party(holder.party, std::move(probe), answer);
}

void Probes::visit_party(Party party, Probe probe, const AnswerPtr& answer) {
  auto waits = messaging_.waits.of(party);
  if (waits.empty()) return;
  party = waits.front().party;
  const auto actor = actor_of(party);
  if (!actor && !is_thread(party)) return;
  if (actor && actor->max_concurrency() != 1) {
    waits = holding_waits(*actor, std::move(waits), probe.path);
    if (waits.empty()) return;
  }

  auto hop = actor ? hop_of_actor(*actor, waits, probe.path)
                   : hop_of(runtime_, party, Hop::Role::thread, "");
  const auto for_memory = std::ranges::find(waits, Wait::Kind::memory, &ListedWait::kind);
  if (actor && !probe.path.empty() && for_memory != waits.end()) {
    return answer->give(close_through_pool(pools_, std::move(probe.path), hop, *for_memory));
  }
  if (hop.intake == Hop::Intake::flowing) return;
  if (!probe.path.empty() && probe.path.front().id == hop.id) {
    return answer->give(close_at_start(std::move(probe.path), hop));
  }
  if (!is_first_visit(probe, hop.id)) return;

  std::vector<Edge> edges;
  const bool is_in_handler = hop.intake == Hop::Intake::none;
  for (const ListedWait& wait : waits) {
    if (is_in_handler != is_of_handler(wait) || !is_edge(wait, actor.get())) continue;
    edges.push_back({with_wait(runtime_, hop, wait), wait.target});
  }
  follow(std::move(edges), probe, answer);
}

void Probes::follow(std::vector<Edge> edges, const Probe& probe, const AnswerPtr& answer) {
  // Each of a coordinator's many workers would otherwise probe all the others.
  const auto closes = [&](const Edge& edge) {
    return !probe.path.empty() && edge.to->profile().identity() == probe.path.front().id;
  };
  if (std::ranges::any_of(edges, closes)) std::erase_if(edges, std::not_fn(closes));
  for (auto& [hop, to] : edges) {
    if (to->has_ended()) continue;
    hop.leaves_host = to->profile().is_imported();
    auto branch = std::make_shared<Branch>(*this, probe.path.size(), hop, answer);
    auto onward = std::make_shared<Probe>(probe);
    onward->path.push_back(std::move(hop));
    to->obey({.order = Command::Order::trace,
              .responder = Responder(std::move(branch)),
              .probe = std::move(onward)});
  }
}

bool Probes::is_first_visit(const Probe& probe, ActorId member) {
  constexpr std::size_t kMostRemembered = 4096;
  if (std::ranges::count(probe.path, member, &Hop::id) != 0) return false;
  if (visited_.size() == kMostRemembered) visited_.clear();
  return visited_.emplace(probe.id, member).second;
}

std::shared_ptr<Actor> Probes::actor_of(Party party) {
  return std::dynamic_pointer_cast<Actor>(messaging_.registry.find(party));
}

bool Probes::holds_mail_of_last(Cycle& cycle) {
  Hop& first = cycle.front();
  const auto actor = actor_of(first.id.number);
  if (!actor || !actor->has_mail_from(tag_of(cycle.back().id))) return false;
  if (first.intake == Hop::Intake::none) return true;
  first.intake = intake_of(*actor, &cycle.back(), actor->activity().read().in_handler);
  return first.intake != Hop::Intake::flowing;
}

bool Probes::act_on(Cycle cycle, std::size_t member) {
  const Hop& hop = cycle[member];
  if (is_read_meanwhile(cycle)) return false;
  const bool is_through_pool = cycle.back().kind == Wait::Kind::memory;
  if (is_through_pool && member != 0) return true;
  if (is_through_pool) {
    if (!holds_mail_of_last(cycle)) return false;
    cycle.erase(cycle.begin() + 1, cycle.end() - 1);  // Those have done nothing, and will not.
  }
  const auto remedy = remedy_for(cycle);
  if (hop.wait == 0) {
    if (remedy.step == Remedy::Step::admit && hop.intake == Hop::Intake::unadmitted) {
      admit_to_forwarder(hop.id.number, cycle[sender_of(cycle, member)].id);
    }
    return true;
  }
  const auto wait = messaging_.waits.find(hop.id.number, hop.wait);
  if (!wait || (runtime_.timers().now() - wait->since).count() < hop.wait_age) return false;
  if (remedy.step == Remedy::Step::none) {
    if (!is_through_pool) report(cycle, member);  // The pool's owner logs that.
    return true;
  }
  hangs_.expect_cycles();
  relieve(cycle, member, remedy, *wait);
  if (member == 0) messaging_.waits.renew(hop.id.number);  // One remedy may not be enough.
  return true;
}

void Probes::admit_to_forwarder(std::uint64_t number, ActorId sender) {
  const auto forwarder = std::dynamic_pointer_cast<Forwarder>(messaging_.registry.find(number));
  if (!forwarder) return;
  forwarder->make_bound_override().admit(tag_of(sender));
  forwarder->wake();
}

void Probes::relieve(const Cycle& cycle, std::size_t member, Remedy remedy,
                     const ListedWait& wait) {
  const Hop& hop = cycle[member];
  const bool admits = remedy.step == Remedy::Step::admit;
  if (admits ? hop.intake != Hop::Intake::unadmitted : remedy.member != member) return;
  const auto actor = actor_of(hop.id.number);
  if (!actor) return;
  BoundOverride& bound_override = actor->make_bound_override();
  std::size_t backlog = 0;
  Target& awaited = *wait.target;
  if (admits || is_of_handler(wait)) {
    bound_override.admit(tag_of(cycle[sender_of(cycle, member)].id));
  }
  if (remedy.step == Remedy::Step::add_slack) backlog = bound_override.add_slack();
  if (remedy.step == Remedy::Step::lift && wait.blocks == Blocks::overdraft) {
    bound_override.forgive_overdraft(awaited);
  } else if (remedy.step == Remedy::Step::lift && is_edge(wait, actor.get())) {
    backlog = bound_override.lift(awaited);  // Unless another member's probe has just done so.
    awaited.notify_room();
  }
  actor->wake();
  if (backlog >= kAlarmingBacklog && hangs_.is_news(hop.id)) {
    runtime_.log(LogLevel::warning,
                 fmt::format("millions of messages from {} are piling up in a cycle of full "
                             "mailboxes, whose bounds have to give way: send fewer at a time",
                             describe_member(hop)));
  }
}

void Probes::report(const Cycle& cycle, std::size_t member) {
  const Hop& hop = cycle[member];
  const bool proved = is_proved(cycle);
  if (age_of(cycle) < (proved ? Wait::kSettled : runtime_.options().stall_after.length())) return;
  if (!messaging_.waits.mark_reported(hop.id.number, hop.wait)) return;
  // A guess that was wrong would be wrong each time that a slow reader is waited for.
  if (!proved && !hangs_.is_news(cycle[(member + 1) % cycle.size()].id, hop.id)) return;
  const auto is_before_it_here = [&](const Hop& other) {
    return other.wait != 0 && other.id.node == hop.id.node && other.id < hop.id;
  };
  if (std::ranges::none_of(cycle, is_before_it_here)) ++deadlocks_;
  if (!is_reporter(cycle, member)) return;
  runtime_.log(proved ? LogLevel::error : LogLevel::warning, describe_cycle(cycle, member));
}

}  // namespace baton::detail
