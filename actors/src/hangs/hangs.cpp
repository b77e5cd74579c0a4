#include "actors/src/hangs/hangs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/queue.hpp"

namespace baton::detail {
namespace {

double seconds_since(Runtime& runtime, Deadline since) {
  return std::chrono::duration<double>(runtime.timers().now() - since).count();
}

Deadline later_by(Deadline time, Timeout length) {
  return length.is_never() ? kNever : time + length.length();
}

/// The channel that `wait` is for an item from, if the waiter made it. Any other reader may well be
/// waiting for the thread that did.
channels::Queue* own_channel(const ListedWait& wait) {
  auto* queue = dynamic_cast<channels::Queue*>(wait.target.get());
  return queue != nullptr && queue->holder().maker() == wait.party ? queue : nullptr;
}

}  // namespace

Deadline Hangs::first_look(const ListedWait& wait) const {
  // Replies are often slow, and seldom what a cycle of full mailboxes is closed by.
  constexpr std::chrono::milliseconds kPatienceForReplies{100};
  const bool may_be_relieved =
      !is_thread(wait.party) && wait.kind != Wait::Kind::memory && wait.kind != Wait::Kind::item;
  // Timers would move a manual clock, so such a node looks once, when nothing else can run.
  if (runtime_.scheduler().is_manual()) return may_be_relieved ? wait.since : kNever;
  if (wait.kind == Wait::Kind::memory) return wait.since + Pools::kLongWait;
  if (wait.kind == Wait::Kind::item && own_channel(wait) == nullptr) return kNever;
  if (!may_be_relieved) {
    // Early, because the timer outlasts a short wait, and the node should soon be left to sleep.
    const Timeout stall_after = runtime_.options().stall_after;
    return stall_after.is_never() ? kNever : wait.since + (stall_after.length() / 4);
  }
  return wait.since + (wait.kind == Wait::Kind::room ? patience_.load() : kPatienceForReplies);
}

Deadline Hangs::next_look(const ListedWait& wait, Deadline now) const {
  if (runtime_.scheduler().is_manual()) return kNever;
  if (wait.kind == Wait::Kind::memory) return now + Pools::kLongWait;
  const auto age = now - wait.since;
  const auto stalls_at = later_by(wait.since, runtime_.options().stall_after);
  const auto next = now < stalls_at ? std::min(now + age, stalls_at) : now + age;
  if (wait.kind == Wait::Kind::room || age < Wait::kSettled) return next;
  // The other senders of a channel may take a while to drop theirs.
  const int stalls = wait.kind == Wait::Kind::item ? 8 : 1;
  return stalls_at != kNever && age / stalls < stalls_at - wait.since ? next : kNever;
}

void Hangs::examine(const std::vector<ListedWait>& waits) {
  patience_ = std::min(2 * patience_.load(), kMostPatience);
  std::unordered_set<Party> probed;
  for (const ListedWait& wait : waits) {
    if (wait.kind == Wait::Kind::memory) {
      examine_allocation(wait);
    } else if (wait.kind == Wait::Kind::item) {
      examine_receive(wait);
    } else if (probed.insert(wait.party).second) {
      probes_.start(wait);
    }
  }
}

void Hangs::examine_allocation(const ListedWait& wait) {
  // While others get their blocks it is only back-pressure, unless this one never does.
  constexpr std::chrono::seconds kStarved{30};
  const auto now = runtime_.timers().now();
  if (now - messaging_.waits.last_allocated() < Pools::kLongWait && now - wait.since < kStarved)
    return;
  if (messaging_.waits.is_reported(wait.party, wait.id) || !pools_.may_report()) return;
  std::size_t others = 0;
  for (const ListedWait& each : messaging_.waits.of_kind(Wait::Kind::memory)) {
    const Allocation& wanted = each.allocation;
    if (wanted.device != wait.allocation.device || wanted.in_slab != wait.allocation.in_slab)
      continue;
    messaging_.waits.mark_reported(each.party, each.id);
    if (each.id != wait.id) ++others;
  }
  runtime_.log(
      LogLevel::warning,
      fmt::format("the pool is full: {} has waited {:.0f} s for {}", describe_waiter(wait.party),
                  seconds_since(runtime_, wait.since),
                  pools_.describe_shortage_and_holders(
                      wait.allocation, others == 0 ? "" : fmt::format(", as do {} more", others))));
}

void Hangs::examine_receive(const ListedWait& wait) {
  if (runtime_.timers().now() < later_by(wait.since, runtime_.options().stall_after)) return;
  channels::Queue* queue = own_channel(wait);
  if (queue->is_referenced_elsewhere() || other_hosts_.bridge_count() != 0) return;
  for (const auto& mailbox : messaging_.registry.all()) {
    const auto* actor = dynamic_cast<const Actor*>(mailbox.get());
    if (actor == nullptr || actor->profile().id.number == wait.party) continue;
    if (actor->is_handling()) return;
  }
  const auto keepers = queue->keepers().all();
  if (std::ranges::any_of(keepers, &channels::SenderKeeper::is_in_transit)) return;
  if (!is_news(queue->profile().id)) return;
  const auto remedy = keepers.empty() ? ": close or drop the one that was made with it"
                                      : ", and one is held by " + keepers.front()->description;
  runtime_.log(
      LogLevel::warning,
      fmt::format("likely deadlock: {} has waited {:.3g} s for an item from a {} that it "
                  "made, and no other process has a sender. It ends only when every sender is "
                  "gone{}",
                  describe_waiter(wait.party), seconds_since(runtime_, wait.since),
                  queue->profile().name, remedy));
}

bool Hangs::is_news(ActorId subject, ActorId other) {
  constexpr std::size_t kMostRemembered = 1024;
  if (reported_.size() == kMostRemembered) reported_.clear();
  return reported_.emplace(subject, other).second;
}

std::string Hangs::describe_waiter(Party party) {
  const auto actor = messaging_.registry.find(party);
  return describe_member({.name = actor ? actor->profile().name : "",
                          .pid = runtime_.transport().self()->pid(),
                          .role = actor ? Hop::Role::actor : Hop::Role::thread});
}

}  // namespace baton::detail
