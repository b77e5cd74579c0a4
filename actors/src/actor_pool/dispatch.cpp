#include "actors/src/actor_pool/dispatch.hpp"

#include <limits>

#include "actors/src/actor_pool/for_all.hpp"

namespace baton::detail::actor_pool {

Dispatch::Dispatch(Messaging& messaging, Profile profile, std::shared_ptr<Roster> roster,
                   std::weak_ptr<Waker> router)
    : Target(messaging, std::move(profile), CafActor::Kind::local),
      roster_(std::move(roster)),
      router_(std::move(router)) {}

Result<bool> Dispatch::try_send(EnvelopeOffer offered) {
  const auto lists = roster_->read();
  if (offered->type() == ForAll::kType) return try_send_to_all(*offered, lists->ranks);

  offered->is_for_any_member = true;
  without_room_.assign(lists->ranks.size(), false);
  while (true) {
    const auto [member, incarnation] = least_busy(lists->ranks, *offered);
    if (member == nullptr) return false;
    // Past the member's own mailbox, so that the message never waits for a restart there.
    member->load->count(*offered, *incarnation->target());
    auto sent = incarnation->target()->try_send(offered);
    if (sent.is_ok() && *sent) {
      next_rank_ = member->rank + 1;
      return true;
    }
    Load::uncount(*offered);
    const bool is_members_fault =
        sent.is_ok() || (sent.error().kind() == ErrorKind::closed && !offered->is_unwritable);
    if (!is_members_fault) return sent;
    without_room_[member->rank] = true;
  }
}

Dispatch::Choice Dispatch::least_busy(const Members& members, const Envelope& envelope) const {
  // A member that asks its own pool may go on to wait for the reply.
  constexpr std::uint64_t kLastResort = std::uint64_t{1} << 32;
  Choice best;
  auto least = std::numeric_limits<std::uint64_t>::max();
  for (std::size_t step = 0; step < members.size() && least != 0; ++step) {
    const Member& member = members[(next_rank_ + step) % members.size()];
    if (without_room_[member.rank]) continue;
    std::uint64_t work = member.work();
    // What waits in its own mailbox was sent first.
    if (work >= least || member.mailbox().has_mail()) continue;
    auto incarnation = member.running_incarnation();
    if (!incarnation) continue;
    if (envelope.responder && envelope.sender == tag_of(incarnation->target()->profile().id)) {
      work += kLastResort;
    }
    if (work >= least) continue;
    least = work;
    best = {&member, std::move(incarnation)};
  }
  return best;
}

void Dispatch::withdraw_ask(AskId ask) {
  roster_->read()->for_each([&](const Member& member) {
    if (member.load->has(ask)) member.mailbox().withdraw_ask(ask);
  });
}

void Dispatch::expect_room() {
  const auto router = router_.lock();
  if (!router) return;
  const auto lists = roster_->read();
  for (const Member& member : lists->ranks) {
    member.mailbox().on_room(router);
    if (const auto incarnation = member.running_incarnation()) {
      incarnation->target()->on_room(router);
    }
  }
}

}  // namespace baton::detail::actor_pool
