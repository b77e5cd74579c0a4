#include "actors/src/hangs/holding_waits.hpp"

#include <algorithm>
#include <set>

#include "actors/src/actor/actor.hpp"
#include "actors/src/hangs/cycle.hpp"

namespace baton::detail {
namespace {

bool is_for_sending(const ListedWait& wait) {
  return wait.blocks == Blocks::outbox || wait.blocks == Blocks::overdraft;
}

/// The ids of the handlings that the last member of `path` is waiting behind.
std::set<std::uint64_t> handlings_in_the_way(Actor& actor, const std::vector<Hop>& path) {
  const Hop& from = path[sender_of(path, path.size())];
  const SenderTag sender = tag_of(from.id);
  const bool needs_slot =
      from.kind != Wait::Kind::reply || path.back().has_backlog || actor.has_mail_from(sender);
  const bool are_all = from.kind == Wait::Kind::end || from.kind == Wait::Kind::item ||
                       (needs_slot && actor.is_full());
  std::set<std::uint64_t> ids;
  for (const HandlingPtr& handling : actor.handlings().all()) {
    if (are_all || (!needs_slot && handling->sender == sender)) ids.insert(handling->id);
  }
  return ids;
}

/// Whether each of `handlings` waits, and all for one target. Otherwise any of them may finish.
bool wait_as_one(std::set<std::uint64_t> handlings, const std::vector<ListedWait>& waits) {
  std::set<const Target*> targets;
  for (const ListedWait& wait : waits) {
    if (wait.handling != 0) targets.insert(wait.target.get());
    handlings.erase(wait.handling);
  }
  return handlings.empty() && targets.size() == 1;
}

}  // namespace

std::vector<ListedWait> holding_waits(Actor& actor, std::vector<ListedWait> waits,
                                      const std::vector<Hop>& path) {
  const auto holds_own_thread = [](const ListedWait& wait) {
    return wait.handling == 0 && !is_for_sending(wait);
  };
  const auto is_of_handling = [](const ListedWait& wait) { return wait.handling != 0; };
  const bool is_outbox_first =
      path.empty() && !actor.is_full() && std::ranges::any_of(waits, is_for_sending);
  if (is_outbox_first || std::ranges::any_of(waits, holds_own_thread)) {
    std::erase_if(waits, is_of_handling);
    return waits;
  }
  if (path.empty()) return waits;

  const auto in_the_way = handlings_in_the_way(actor, path);
  std::erase_if(waits, [&](const ListedWait& wait) {
    return is_of_handling(wait) && !in_the_way.contains(wait.handling);
  });
  // A wait for room is only ever relieved, so it raises no false alarm.
  if (!wait_as_one(in_the_way, waits)) {
    std::erase_if(waits, [&](const ListedWait& wait) {
      return is_of_handling(wait) && wait.kind != Wait::Kind::room &&
             wait.kind != Wait::Kind::memory;
    });
  }
  const Hop& first = path.front();
  const bool has_come_back = first.id == ActorId{actor.runtime().id(), actor.profile().id.number};
  if (has_come_back && std::ranges::count(waits, first.wait, &ListedWait::id) == 0) return {};
  return waits;
}

}  // namespace baton::detail
