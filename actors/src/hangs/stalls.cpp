#include "actors/src/hangs/stalls.hpp"

#include <fmt/core.h>

#include "actors/src/actor/actor.hpp"
#include "actors/src/node/core.hpp"

namespace baton::detail {
namespace {

std::string describe_first_wait(Target& actor) {
  const ActorId id = actor.profile().id;
  if (id.node != actor.core().transport().self()->id()) return "";
  const auto waits = actor.core().waits().of(id.number);
  if (waits.empty()) return "";
  const ListedWait& wait = waits.front();
  return fmt::format(", and waits for {} {}", awaited_phrase(wait.kind),
                     wait.target ? in_quotes(wait.target->profile().name) : "a pool");
}

void notify_stall_monitors(Target& watched, std::chrono::nanoseconds duration) {
  for (const auto& entry : watched.stall_monitors()) {
    if (const auto monitor = entry.lock())
      monitor->notify_stalled({watched.profile().identity(), watched.profile().name, duration});
  }
}

void report_stall(Target& actor, std::chrono::nanoseconds duration) {
  Core& core = actor.core();
  core.log(
      LogLevel::warning,
      fmt::format("{} has stalled: it has finished no message for {:.3g} s{}",
                  in_quotes(actor.profile().name), std::chrono::duration<double>(duration).count(),
                  describe_first_wait(actor)));
  notify_stall_monitors(actor, duration);
  // A supervised child is monitored by its lasting ref.
  for (const auto& mailbox : core.registry().all()) {
    const auto to = mailbox->destination();
    if (to && to->target().get() == &actor) notify_stall_monitors(*mailbox, duration);
  }
}

}  // namespace

StallCheck::Progress StallCheck::check(Target& actor, std::uint64_t finished,
                                       std::chrono::nanoseconds interval) {
  if (std::exchange(finished_at_check_, finished) != finished) checks_without_progress_ = 0;
  if (checks_without_progress_ == kChecksPerStall) report_stall(actor, interval * kChecksPerStall);
  if (checks_without_progress_ <= kChecksPerStall) ++checks_without_progress_;
  return checks_without_progress_ > kChecksPerStall ? Progress::stalled : Progress::busy;
}

LocalStalls::Counts LocalStalls::check(Core& core, std::chrono::nanoseconds interval) {
  Counts counts;
  auto earlier = std::exchange(occupied_, {});
  for (const auto& mailbox : core.registry().all()) {
    const auto number = mailbox->profile().id.number;
    auto* actor = dynamic_cast<Actor*>(mailbox.get());
    // The actor that this process was started for is its parent's to report.
    if (actor == nullptr || number == Mailbox::kHosted || !actor->has_local_work()) continue;
    StallCheck& check = occupied_[number] = earlier[number];
    ++counts.occupied;
    if (check.check(*actor, actor->traffic().taken, interval) == StallCheck::Progress::stalled) {
      ++counts.stalled;
    }
  }
  return counts;
}

}  // namespace baton::detail
