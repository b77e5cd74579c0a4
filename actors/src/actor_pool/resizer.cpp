#include "actors/src/actor_pool/resizer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/actor/actor.hpp"
#include "actors/src/supervision/side_by_side.hpp"
#include "actors/src/wind_down/wind_down.hpp"

namespace baton::detail::actor_pool {
namespace {

SpawnOptions with_rank(SpawnOptions options, std::uint32_t rank) {
  const auto suffix = fmt::format("[{}]", rank);
  options.name = options.name.substr(0, SpawnOptions::kMaxNameBytes - suffix.size()) + suffix;
  options.rank = rank;
  return options;
}

/// Ends those that have started though another has not, and waits until their processes are gone.
void dismiss_unwanted(Members members, Runtime& runtime) {
  std::erase_if(members, [](const Member& member) { return !member.ref; });
  for (const Member& member : members) RefAccess::make<AnyRef>(member.ref).stop();
  const auto latest = runtime.timers().deadline_after(WindDown::kPromptGrace);
  for (const Member& member : members) {
    const auto ref = RefAccess::make<AnyRef>(member.ref);
    if (ref.join(runtime.timers().left_until(latest)).is_ok()) continue;
    ref.kill();
    static_cast<void>(ref.join(WindDown::kPromptGrace));
  }
}

}  // namespace

Result<void> check_size(std::uint32_t size) {
  if (size != 0 && size <= kMaxPoolSize) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("a pool has from 1 to {} members, not {}", kMaxPoolSize, size));
}

Result<void> Resizer::handle(Resize request) {
  BATON_TRY(check_size(request.size));
  shrink(request.size);
  return fill(request.size);
}

void Resizer::shrink(std::uint32_t size) {
  auto lists = *router_->roster().read();
  if (lists.ranks.size() <= size) return;
  const Members dismissed(lists.ranks.begin() + size, lists.ranks.end());
  lists.ranks.resize(size);
  std::erase_if(lists.leaving, [](const Member& member) { return member.mailbox().has_ended(); });
  lists.leaving.insert(lists.leaving.end(), dismissed.begin(), dismissed.end());
  router_->roster().write(std::move(lists));
  router_->note_member_available();  // A message for all may have been waiting for one of them.
  for (const Member& member : dismissed) RefAccess::make<AnyRef>(member.ref).drain();
}

Result<void> Resizer::fill(std::uint32_t size) {
  auto lists = *router_->roster().read();
  std::vector<std::uint32_t> vacant;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    if (rank >= lists.ranks.size() || lists.ranks[rank].mailbox().is_closed()) {
      vacant.push_back(rank);
    }
  }
  auto started = start(vacant);
  if (started.is_ok()) {
    lists.ranks.resize(size);
    for (const Member& member : *started) lists.ranks[member.rank] = member;
    router_->roster().write(std::move(lists));
  }
  router_->note_member_ended();  // Some may have, before they were in the roster.
  if (started.is_err()) return std::move(started).error();
  return {};
}

Result<void> Resizer::await_predecessors(const std::vector<std::uint32_t>& ranks) {
  Members predecessors;
  router_->roster().read()->for_each([&](const Member& member) {
    if (std::ranges::binary_search(ranks, member.rank)) predecessors.push_back(member);
  });
  for (const Member& member : predecessors) BATON_TRY(RefAccess::make<AnyRef>(member.ref).join());
  return {};
}

Result<Members> Resizer::start(const std::vector<std::uint32_t>& ranks) {
  std::vector<MemberPlan> plans;
  plans.reserve(ranks.size());
  for (const auto rank : ranks) plans.push_back(BATON_TRY(plan_member_(rank)));
  BATON_TRY(await_predecessors(ranks));

  Members members(ranks.size());
  const auto start_one = [&](std::size_t index) -> Result<void> {
    MemberPlan& plan = plans[index];
    const auto options = with_rank(plan.options.spawn, ranks[index]);
    Member& member = members[index];
    member = {.ref = BATON_TRY(supervisor_.adopt(plan.options.restart, plan.make_launch(options))),
              .load = std::make_shared<Load>(router_),
              .rank = options.rank,
              .max_concurrency = options.max_concurrency};
    member.mailbox().join(member.load);
    return {};
  };
  Runtime& runtime = router_->runtime();
  for (const auto& outcome :
       start_side_by_side(runtime, ranks.size(), OnFailure::interrupt_others, start_one)) {
    if (outcome.is_ok()) continue;
    dismiss_unwanted(std::move(members), runtime);
    return outcome.error();
  }
  return members;
}

}  // namespace baton::detail::actor_pool
