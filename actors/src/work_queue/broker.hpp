#pragma once

#include "actors/src/mailbox/messaging.hpp"

namespace baton::detail::work_queue {

/// Makes a queue for any number of writers and readers, and gives a ref to its *broker*: the
/// mailbox that keeps each item until a reader has taken it. A `capacity` of zero is no limit.
///
///     Client --items--> Broker --offers--> Inbox, Client
///         `------------ Counters ------------'
///
/// The broker *offers* an item by sending a copy, whose tensors are the same blocks, to a reader's
/// inbox. An offer that is not taken is recalled, so a reader that dies, stops or loses interest
/// keeps nothing from the others. A sole reader is sent offers ahead of its calls.
/// Where there are several, the items that they are not waiting for go into an `ItemRing`.
///
/// It runs on whichever thread brings it mail, so the program may be as busy as it likes.
/// With `reports_losses`, the items that it ends with are lost messages.
Result<StrongRefPtr> open_broker(Messaging& messaging, std::uint64_t capacity,
                                 bool reports_losses = false);

}  // namespace baton::detail::work_queue
