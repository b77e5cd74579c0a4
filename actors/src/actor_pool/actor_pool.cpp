#include "baton/actor_pool.hpp"

#include "actors/src/actor/actor.hpp"
#include "actors/src/actor/call_line.hpp"
#include "actors/src/actor_pool/resizer.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/spawn/spawn.hpp"

namespace baton::detail {
namespace {

using actor_pool::Resizer;

/// The same, but what it throws is its error.
Resizer::PlanMember guarded(Resizer::PlanMember plan_member) {
  return [plan = std::move(plan_member)](std::uint32_t rank) mutable -> Result<MemberPlan> {
    try {
      return plan(rank);
    } catch (const Error& error) {
      return error;
    } catch (...) {
      return Error("the options for a rank could not be made: " + current_exception_text());
    }
  };
}

/// The same, but the first call gives `first`.
Resizer::PlanMember starting_with(MemberPlan first, Resizer::PlanMember plan_member) {
  return [made = std::optional(std::move(first)),
          plan = std::move(plan_member)](std::uint32_t rank) mutable -> Result<MemberPlan> {
    if (made) return *std::exchange(made, std::nullopt);
    return plan(rank);
  };
}

Result<AnyRef> assemble_pool(const Node& node, const SpawnOptions& options, std::uint32_t size,
                             const SupervisorParts& supervisor, Resizer::PlanMember plan_member) {
  const auto router =
      actor_pool::Router::create(NodeAccess::core(node).messaging(), options, supervisor.actor);
  auto ref = BATON_TRY(router->open());
  router->begin();

  Resizer resizer(router, supervisor, std::move(plan_member));
  BATON_TRY(resizer.handle({size}));
  const auto actor = BATON_TRY(node.spawn<Resizer>(
      SpawnOptions{.name = options.name, .dedicated_thread = true}, std::move(resizer)));
  router->set_resizer(RefAccess::strong_ref(actor));
  return RefAccess::make<AnyRef>(std::move(ref));
}

template <class Reply, class Request>
Future<Reply> ask_pool(const AnyRef& pool, Request message) {
  TypedEnvelope<Request> envelope(std::move(message));
  return FutureAccess::future<Reply>(actor_pool::ask_pool(RefAccess::strong_ref(pool), envelope));
}

}  // namespace

Result<AnyRef> start_pool(const Node& node, std::uint32_t size, PoolPlan plan) {
  BATON_TRY(actor_pool::check_size(size));
  if (this_thread.worker_of != nullptr) {
    return wait_error(Scheduler::Woke::would_block, "a pool to start", "do it outside the handler");
  }
  auto plan_member = guarded(std::move(plan.plan_member));
  auto first = BATON_TRY(plan_member(0));
  SpawnOptions options = first.options.spawn;
  options.name.resize(std::min(options.name.size(), SpawnOptions::kMaxNameBytes));
  BATON_TRY(check(options));

  const auto supervisor = BATON_TRY(
      SupervisorParts::start(node,
                             {.name = options.name,
                              .max_restarts = plan.max_restarts,
                              .restart_period = plan.restart_period,
                              .stop_timeout = NodeAccess::core(node).options().stop_timeout},
                             ChildKind::pool_member));
  auto pool = assemble_pool(node, options, size, supervisor,
                            starting_with(std::move(first), std::move(plan_member)));
  if (pool.is_err()) {
    const auto ref = RefAccess::make<AnyRef>(supervisor.actor);
    ref.kill();
    static_cast<void>(ref.join());
  }
  return pool;
}

Future<std::vector<AnyRef>> list_members(const AnyRef& pool) {
  return ask_pool<std::vector<AnyRef>>(pool, actor_pool::ListMembers{});
}

Result<std::vector<AnyRef>> take_members(const AnyRef& pool, Future<std::vector<AnyRef>> listed,
                                         Timeout timeout) {
  auto members = BATON_TRY(listed.get(timeout));
  Target* const whole = BATON_TRY(usable(RefAccess::strong_ref(pool)));
  for (const AnyRef& member : members) {
    CallLine::order_with_pool(*RefAccess::strong_ref(member)->target(), *whole);
  }
  return members;
}

Future<void> resize_pool(const AnyRef& pool, std::uint32_t size) {
  return ask_pool<void>(pool, actor_pool::Resize{size});
}

}  // namespace baton::detail

namespace baton {

std::uint32_t member_rank() noexcept {
  if (detail::NewActor::rank_in_construction) return *detail::NewActor::rank_in_construction;
  auto* actor = detail::this_thread.actor;
  return actor != nullptr ? actor->target().profile().rank : 0;
}

}  // namespace baton
