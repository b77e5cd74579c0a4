#include "actors/src/actor_pool/requests.hpp"

#include <algorithm>

#include "actors/src/actor_pool/router.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "baton/ref.hpp"

namespace baton::detail::actor_pool {
namespace {

std::vector<AnyRef> refs_of(const Members& members) {
  std::vector<AnyRef> refs;
  refs.reserve(members.size());
  for (const Member& member : members) refs.push_back(RefAccess::make<AnyRef>(member.ref));
  return refs;
}

std::uint32_t width_of(const Members& members) {
  std::uint64_t sum = 0;
  for (const Member& member : members) {
    if (member.running_incarnation()) sum += member.max_concurrency;
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(sum, SpawnOptions::kMaxConcurrency));
}

}  // namespace

std::shared_ptr<ReplySlot> ask_pool(const StrongRefPtr& pool, EnvelopeOffer offered) {
  const auto target = usable(pool);
  if (target.is_err()) return ReplySlot::failed(target.error());
  auto slot = ReplySlot::make(pool->target(), kNever);
  offered->responder = Responder(slot);
  if ((*target)->try_send_past_capacity(offered).unwrap_or(false)) return slot;
  // The link is full, or the pool has ended. In its own node it then still lists its members.
  offered->responder.forget();
  return request(pool, offered, Timeout::never(), true);
}

bool serve_request(Router& router, EnvelopeOffer offered) {
  const auto type = offered->type();
  if (type == wire_id<ListMembers>()) {
    answer(offered->responder, refs_of(router.roster().read()->ranks));
  } else if (type == wire_id<MeasureWidth>()) {
    answer(offered->responder, width_of(router.roster().read()->ranks));
  } else if (type == wire_id<Resize>()) {
    const auto resizer = router.resizer();
    const auto error = router.objection_to(*offered);
    if (error || !resizer || resizer->target()->try_send_past_capacity(offered).is_err()) {
      offered->responder.fail(error.value_or(router.refusal()));
    }
  } else {
    return false;
  }
  return true;
}

}  // namespace baton::detail::actor_pool
