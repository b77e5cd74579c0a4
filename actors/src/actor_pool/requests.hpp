#pragma once

#include <cstdint>
#include <memory>

#include "baton/detail/sending.hpp"
#include "baton/message.hpp"

// What the holders of a pool ask of the pool itself. None of it waits behind the members' mail.

namespace baton::detail::actor_pool {

class Router;

/// The reply is their refs, by rank.
struct ListMembers {};
BATON_MESSAGE_NAMED(ListMembers, "baton.pool.ListMembers")

/// The reply is how many messages the running members can have in hand at once.
struct MeasureWidth {};
BATON_MESSAGE_NAMED(MeasureWidth, "baton.pool.MeasureWidth")

struct Resize {
  std::uint32_t size = 0;
};
BATON_MESSAGE_NAMED(Resize, "baton.pool.Resize", size)

/// Sends one of those above.
std::shared_ptr<ReplySlot> ask_pool(const StrongRefPtr& pool, EnvelopeOffer offered);
/// False, with `offered` untouched, if it is none of them.
bool serve_request(Router& router, EnvelopeOffer offered);

}  // namespace baton::detail::actor_pool
