#include "actors/src/wind_down/open_promise.hpp"

#include "actors/src/actor.hpp"

namespace baton::detail {

OpenPromise::OpenPromise(Actor& maker) {
  if (!maker.runs_users_code()) return;
  maker_ = std::static_pointer_cast<Actor>(maker.shared_from_this());
  maker.count_promise_made();
}

void OpenPromise::settle() noexcept { maker_->count_promise_settled(); }

}  // namespace baton::detail
