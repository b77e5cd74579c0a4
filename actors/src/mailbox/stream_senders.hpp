#pragma once

#include "actors/src/mailbox/target.hpp"
#include "baton/detail/channel_ends.hpp"

namespace baton::detail::channels {

// How to tell the senders of channels from other refs, and their channels of a loss.

// The names of the mailboxes that ends are strong refs to. They tell one kind of end from another.
std::string sender_name(Kind kind);
std::string receiver_name(Kind kind);
[[nodiscard]] bool is_sender(const Profile& profile);
/// The senders that `write` encodes.
[[nodiscard]] std::vector<StrongRefPtr> senders_in(FunctionRef<void(Writer)> write);
[[nodiscard]] std::vector<StrongRefPtr> senders_in(Envelope& envelope);

/// For one that never reaches the process that it is meant for. `text` is all that is said.
void report_sender_undelivered(const StrongRefPtr& sender, std::string text);
/// For those in a message that its actor will never handle, because of the failure `why`.
void report_senders_lost_in(Envelope& envelope, const Error& why);
/// For an item that the channel `to` has accepted, and will never give its receiver.
void report_lost_item(Target& to, const Error& why);

/// Tells the channels of `senders` that they are passed again to the successor of `holder`. For a
/// process's own actor, that covers its whole node.
void report_replaced(const std::vector<StrongRefPtr>& senders, ActorId holder);

}  // namespace baton::detail::channels
