#pragma once

#include <memory>
#include <vector>

#include "actors/src/actor_pool/requests.hpp"
#include "actors/src/actor_pool/router.hpp"
#include "actors/src/supervision/supervisor_parts.hpp"
#include "baton/detail/actor_pool.hpp"

namespace baton::detail::actor_pool {

/// `invalid_argument` unless a pool can have that many members.
Result<void> check_size(std::uint32_t size);

/// Starts and dismisses a pool's members. It is the only one to write the roster. Once the pool has
/// started it is an actor with a thread of its own, on which it waits for new members.
class Resizer {
 public:
  static constexpr bool kIsInternal = true;
  using Accepts = Messages<Resize>;
  using PlanMember = decltype(PoolPlan::plan_member);

  Resizer(std::shared_ptr<Router> router, SupervisorParts supervisor, PlanMember plan_member)
      : router_(std::move(router)),
        supervisor_(std::move(supervisor)),
        plan_member_(std::move(plan_member)) {}

  Result<void> handle(Resize request);

 private:
  void shrink(std::uint32_t size);
  /// Starts those of the first `size` ranks that have no member, or one that has ended for good.
  Result<void> fill(std::uint32_t size);
  /// So that no two actors have one rank, and with it one GPU, at a time.
  Result<void> await_predecessors(const std::vector<std::uint32_t>& ranks);
  Result<Members> start(const std::vector<std::uint32_t>& ranks);

  std::shared_ptr<Router> router_;
  SupervisorParts supervisor_;
  PlanMember plan_member_;
};

}  // namespace baton::detail::actor_pool
