#include "actors/src/inspection/observe.hpp"

#include <algorithm>
#include <tuple>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/queue.hpp"
#include "actors/src/inspection/stats_message.hpp"
#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/memory/pools.hpp"

namespace baton::detail {
namespace {

static_assert(SpawnOptions::kMaxNameBytes <= Snapshot::kMaxTextBytes);

template <auto... Members>
std::vector<Snapshot::Counter> counters_of(const Stats& stats,
                                           MemberList<Stats, Members...> /*members*/,
                                           const RecordType& names) {
  std::size_t index = 0;
  return {Snapshot::Counter{std::string(names.field(index++)), stats.*Members}...};
}

std::vector<Snapshot::Counter> counters_of(const Stats& stats) {
  const auto description = baton_describe(Tag<Stats>{});
  return counters_of(stats, description.members, RecordType("Stats", description.fields));
}

std::vector<Snapshot::Copies> copies_of(const Copies& copies) {
  std::vector<Snapshot::Copies> all;
  for (std::size_t index = 0; const auto& [count, bytes] : copies.totals()) {
    all.push_back({std::string(Copies::kReasons.at(index++)), count, bytes});
  }
  return all;
}

std::string method_text(std::string_view name) {
  return std::string(name.substr(0, Snapshot::kMaxTextBytes));
}

void observe_handlers(const Actor& actor, Snapshot::Mailbox& seen) {
  const auto activity = actor.activity().read();
  const auto kept = actor.handlings().all();
  const char* method = kept.empty() ? actor.activity().method() : kept.front()->call.method;
  if (method != nullptr) seen.method = method_text(method);
  seen.in_handler = activity.in_handler || !kept.empty();
  seen.age = kept.empty() ? activity.age : Activity::age_of(kept.front()->call);
  seen.handlers = kept.empty() && activity.in_handler ? 1 : static_cast<std::uint32_t>(kept.size());
  if (activity.in_handler || (!kept.empty() && actor.max_concurrency() == 1)) {
    seen.full_for = activity.age;
  } else if (kept.size() >= actor.max_concurrency()) {
    seen.full_for = Activity::age_of(kept.back()->call);
  }
}

void observe_methods(const Actor& actor, std::vector<Snapshot::Method>& methods) {
  if (!tracing::is_watched()) return;
  for (auto& [name, durations] : actor.activity().method_times()) {
    methods.push_back({actor.profile().id.number, method_text(name), std::move(durations)});
  }
}

/// Keeps the `most` that `rank` puts highest, in that order, and gives how many it has dropped.
std::size_t keep_first(auto& entries, std::size_t most, auto rank) {
  const auto kept = std::min(entries.size(), most);
  const auto dropped = entries.size() - kept;
  std::ranges::partial_sort(entries, entries.begin() + kept, std::greater(), rank);
  entries.resize(kept);
  return dropped;
}

Snapshot::Mailbox observe_mailbox(Mailbox& mailbox, Snapshot& snapshot) {
  using Kind = Snapshot::Mailbox::Kind;
  const Profile& profile = mailbox.profile();
  const auto traffic = mailbox.traffic();
  Snapshot::Mailbox seen{.number = profile.id.number,
                         .name = profile.name,
                         .capacity = traffic.capacity == 0
                                         ? profile.capacity
                                         : static_cast<std::uint32_t>(traffic.capacity),
                         .queued = traffic.queued,
                         .taken = traffic.taken,
                         .dropped = traffic.dropped};
  if (const auto* actor = dynamic_cast<const Actor*>(&mailbox)) {
    seen.kind = Kind::actor;
    observe_handlers(*actor, seen);
    observe_methods(*actor, snapshot.methods);
  } else if (dynamic_cast<const Forwarder*>(&mailbox) != nullptr &&
             mailbox.status(false).kind == MailboxStatus::Kind::supervised) {
    seen.kind = Kind::supervised;
    seen.restarts = traffic.restarts;
    if (const auto incarnation = mailbox.destination()) {
      const Profile& to = incarnation->target()->profile();
      snapshot.waits.push_back({seen.number, Wait::Kind::forward, to.id, to.name});
    }
  } else if (dynamic_cast<const channels::Queue*>(&mailbox) != nullptr) {
    seen.kind = Kind::channel;
  }
  return seen;
}

void observe_memory(Gpus& gpus, Snapshot& snapshot) {
  Transport& transport = gpus.transport();
  snapshot.pools.push_back({.memory = memory_of(nullptr),
                            .used = snapshot.counter("live_bytes"),
                            .reserved = resident_size(transport.self()->pool().fd()),
                            .budget = transport.ledger().budget()});
  for (const auto& pool : gpus.pools_at_hand()) {
    const auto stats = pool->stats();
    snapshot.pools.push_back({.memory = memory_of(pool.get()),
                              .used = stats.active.current,
                              .reserved = stats.reserved.current,
                              .budget = stats.budget_bytes});
  }
  snapshot.lent = lent_by(transport);
  snapshot.borrowed = borrowed_by(transport);
  snapshot.pinned = pinned_by(transport);
}

void observe_mailboxes(Registry& registry, Snapshot& snapshot) {
  auto& seen = snapshot.mailboxes;
  for (const auto& mailbox : registry.all()) {
    if (!mailbox->has_ended()) seen.push_back(observe_mailbox(*mailbox, snapshot));
  }
  const auto rank = [](const Snapshot::Mailbox& one) {
    return std::tuple(one.in_handler, one.queued, one.restarts, one.dropped, one.taken,
                      ~one.number);
  };
  snapshot.omitted += keep_first(seen, Snapshot::kMaxEntries, rank);
  snapshot.omitted += keep_first(snapshot.methods, Snapshot::kMaxMethods,
                                 [](const auto& method) { return method.durations.nanoseconds; });
}

}  // namespace

Snapshot observe(Messaging& messaging, Pools& pools, const Stats& stats) {
  Runtime& runtime = messaging.runtime;
  Snapshot snapshot{.node = runtime.id(),
                    .time = Clock::now().time_since_epoch(),
                    .stall_after = runtime.options().stall_after.length(),
                    .counters = counters_of(stats),
                    .copies = copies_of(runtime.transport().copies()),
                    .waits = messaging.waits.all()};
  observe_mailboxes(messaging.registry, snapshot);
  observe_memory(pools.gpus(), snapshot);
  return snapshot;
}

}  // namespace baton::detail
