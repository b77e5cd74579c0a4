#include "actors/src/mailbox/open_reply.hpp"

#include "actors/src/actor/actor.hpp"

namespace baton::detail {

OpenPromise::OpenPromise(Actor& maker) {
  if (!maker.runs_users_code()) return;
  maker_ = std::static_pointer_cast<Actor>(maker.shared_from_this());
  maker.count_promise_made();
}

void OpenPromise::settle() noexcept { maker_->count_promise_settled(); }

}  // namespace baton::detail
