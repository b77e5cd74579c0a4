#include "actors/src/wind_down/open_forward.hpp"

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/runtime/this_thread.hpp"

namespace baton::detail {

OpenForward::OpenForward(const ReplySlot& awaited) {
  Actor* actor = this_thread.actor;
  if (actor == nullptr || actor->profile().id.number != Mailbox::kHosted) return;
  if (!awaited.is_ask() || !actor->runs_users_code()) return;
  actor_ = std::static_pointer_cast<Actor>(actor->shared_from_this());
  actor->count_forward_begun();
}

OpenForward::~OpenForward() {
  if (actor_) actor_->count_forward_ended();
}

}  // namespace baton::detail
