#pragma once

#include "actors/src/actor_pool/member.hpp"
#include "baton/detail/actor_pool.hpp"

namespace baton::detail::actor_pool {

/// Sends the message that `wrapped`, a `ForAll`, holds to each of `members`, with the same tensors
/// and refs. False, with nothing sent, if one has no room.
Result<bool> try_send_to_all(Envelope& wrapped, const Members& members);

}  // namespace baton::detail::actor_pool
