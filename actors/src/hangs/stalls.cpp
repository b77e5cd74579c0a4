#include "actors/src/hangs/stalls.hpp"

#include <fmt/core.h>

#include "actors/src/actor/actor.hpp"
#include "actors/src/remote/proxy.hpp"
#include "actors/src/runtime/debugger_prompt.hpp"

namespace baton::detail {
namespace {

std::string describe_first_wait(Target& actor) {
  const ActorId id = actor.profile().id;
  if (id.node != actor.runtime().id()) return "";
  const auto waits = actor.messaging().waits.of(id.number);
  if (waits.empty()) return "";
  const ListedWait& wait = waits.front();
  return fmt::format(", and waits for {} {}", awaited_phrase(wait.kind),
                     wait.target ? in_quotes(wait.target->profile().name) : "a pool");
}

void notify_stall_monitors(Target& watched, std::chrono::nanoseconds duration) {
  for (const auto& entry : watched.stall_monitors()) {
    if (const auto monitor = std::static_pointer_cast<Mailbox>(entry.lock()))
      monitor->notify_stalled({watched.profile().identity(), watched.profile().name, duration});
  }
}

void report_stall(Target& actor, std::chrono::nanoseconds duration) {
  Runtime& runtime = actor.runtime();
  runtime.log(
      LogLevel::warning,
      fmt::format("{} has stalled: it has finished no message for {:.3g} s{}",
                  in_quotes(actor.profile().name), std::chrono::duration<double>(duration).count(),
                  describe_first_wait(actor)));
  notify_stall_monitors(actor, duration);
  // A supervised child is monitored by its lasting ref.
  for (const auto& mailbox : actor.messaging().registry.all()) {
    const auto to = mailbox->destination();
    if (to && to->target().get() == &actor) notify_stall_monitors(*mailbox, duration);
  }
}

}  // namespace

void Stalls::check() {
  Messaging& messaging = remotes_.messaging();
  const auto interval = interval_for(messaging.runtime.options().stall_after).length();
  auto earlier = std::exchange(occupied_, {});
  if (!earlier.empty() && is_debugger_at_prompt()) earlier.clear();
  std::uint64_t stalled = 0;
  const auto check_one = [&](Target& actor, std::uint64_t finished) {
    Progress& progress = occupied_[actor.profile().id] = earlier[actor.profile().id];
    if (std::exchange(progress.finished, finished) != finished) progress.checks_without = 0;
    if (progress.checks_without == kChecksPerStall) report_stall(actor, interval * kChecksPerStall);
    if (progress.checks_without <= kChecksPerStall) ++progress.checks_without;
    if (progress.checks_without > kChecksPerStall) ++stalled;
  };

  for (const auto& mailbox : messaging.registry.all()) {
    auto* actor = dynamic_cast<Actor*>(mailbox.get());
    // The actor that this process was started for is its parent's to report.
    if (actor == nullptr || actor->profile().id.number == Mailbox::kHosted) continue;
    if (actor->has_local_work()) check_one(*actor, actor->traffic().taken);
  }
  for (const auto& proxy : remotes_.all_proxies()) {
    if (proxy->profile().is_actor && proxy->has_unfinished()) check_one(*proxy, proxy->finished());
  }
  count_ = stalled;
  if (!occupied_.empty()) messaging.stall_check.set();
}

}  // namespace baton::detail
