#include "actors/src/supervision/unblocker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"

namespace baton::detail {

void Unblocker::start(Surveyor& surveyor, Plan plan) {
  std::make_shared<Unblocker>(surveyor, std::move(plan))->survey_later();
}

void Unblocker::survey_later() {
  runtime_.timers().after(pause_, [self = shared_from_this()] { self->survey(); });
}

void Unblocker::survey() {
  constexpr std::chrono::milliseconds kPatience{500};
  std::erase_if(plan_.stopping, [](const std::weak_ptr<Target>& each) {
    const auto target = each.lock();
    auto* const here = dynamic_cast<Actor*>(target.get());
    return !target || target->has_ended() || (here != nullptr && here->is_killed());
  });
  if (plan_.stopping.empty()) return;

  const auto act = [this](Survey answer) {
    tree_ = ProcessTree(std::move(answer));
    for (const auto& each : plan_.stopping) {
      const auto target = each.lock();
      if (const auto* status = target ? tree_.find(target->profile().id) : nullptr)
        examine(*status);
    }
    pause_ =
        has_acted_ ? kShortestPause : std::min<std::chrono::nanoseconds>(2 * pause_, kLongestPause);
    // Timers would move a manual clock for ever.
    if (std::exchange(has_acted_, false) || !runtime_.scheduler().is_manual()) survey_later();
  };
  request_.patience = kPatience;
  surveyor_.start(std::exchange(request_, {}), [act, self = shared_from_this()](Survey answer) {
    self->runtime_.timers().soon(
        [act, self, all = std::move(answer)]() mutable { act(std::move(all)); });
  });
}

void Unblocker::examine(const MailboxStatus& stopping) {
  constexpr std::chrono::milliseconds kPatienceWhenStuck{100};
  constexpr std::chrono::milliseconds kPatienceWhenIdle{2000};
  const auto lifts = request_.lift.size();
  // Its outbox would be lost if a slow receiver made it overstay.
  if (stopping.awaits_room && stopping.in_handler_for.count() == 0) {
    request_.lift.push_back(stopping.id);
  }
  Walk walk{.first = stopping, .seen = {stopping.id}};
  const bool stuck = is_stuck(stopping, walk);

  // A wait in slices looks like work between two of them, but not twice in a row.
  const bool finds_work = stopping.state != MailboxStatus::State::waiting || walk.finds_work;
  const auto now = runtime_.timers().now();
  Stillness& still = stillness_[stopping.id];
  const bool has_moved = std::exchange(still.activity, stopping.activity) != stopping.activity;
  const bool is_at_work = std::exchange(still.found_work, finds_work) && finds_work;
  has_acted_ |= has_moved && (stuck || request_.lift.size() != lifts);
  if (has_moved || is_at_work) still.since = kNever;
  if (finds_work) return;
  still.since = std::min(still.since, now);
  if (!stuck && !plan_.cuts_idle_waits) return;
  if (now - still.since < (stuck ? kPatienceWhenStuck : kPatienceWhenIdle)) return;
  request_.cut.push_back(stopping.id);
  still.since = kNever;
  has_acted_ = true;
}

bool Unblocker::is_stuck(const MailboxStatus& from, Walk& walk) {
  bool stuck = false;
  for (const ActorId id : from.awaits) {
    const auto listed = plan_.refs.find(id);
    const auto ref = listed != plan_.refs.end() ? listed->second.lock() : nullptr;
    const MailboxStatus* to = tree_.find(id);
    if (ref && !ref->destination()) {
      stuck |= is_stuck_at(*ref, from, walk);
    } else if (to == nullptr || to->kind == MailboxStatus::Kind::imported) {
      walk.finds_work = true;  // It cannot be seen.
    } else if (walk.seen.insert(id).second) {
      walk.finds_work |= to->state == MailboxStatus::State::running;
      stuck |= is_stuck(*to, walk);
    }
  }
  if (!stuck || !from.awaits_room) return stuck;
  request_.lift.push_back(from.id);
  return false;
}

bool Unblocker::is_stuck_at(SupervisedRef& ref, const MailboxStatus& from, Walk& walk) {
  if (from.awaits_room) return true;
  if (ref.resume()) {
    has_acted_ = walk.finds_work = true;
    return false;
  }
  if (&from == &walk.first) {
    ref.fail_asks_from(
        tag_of(from.id),
        {ErrorKind::closed,
         fmt::format("{} takes no message until {} has stopped, so this ask will not be run: {}",
                     in_quotes(ref.profile().name), in_quotes(from.name), plan_.cause)});
  }
  return true;
}

}  // namespace baton::detail
