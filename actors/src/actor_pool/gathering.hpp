#pragma once

#include <vector>

#include "actors/src/actor_pool/member.hpp"

namespace baton::detail::actor_pool {

/// A responder for each of `members`. `asker` gets the list of their replies, or the first failure
/// with its rank. If it cancels, so do all of them.
std::vector<Responder> gather(Responder asker, const Members& members);

}  // namespace baton::detail::actor_pool
