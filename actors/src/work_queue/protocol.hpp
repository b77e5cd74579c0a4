#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "actors/src/channels/ends.hpp"
#include "actors/src/work_queue/counters.hpp"

// What a queue's broker and its clients send each other. The envelope's type tells them apart.

namespace baton::detail::work_queue {

// To the broker. A type whose low bits are below `Counters::kMaxClients` is an item from the client
// of that index. The bits above those are its stamp.

inline constexpr std::uint64_t kStampUnit = std::uint64_t{2} * Counters::kMaxClients;

/// A request with a ref to an inbox. The reply is an `Admission`.
inline constexpr std::uint64_t kConnect = Counters::kMaxClients;
/// The counters have changed. In the place of a stamp are the `Events` that have happened.
inline constexpr std::uint64_t kChanged = kConnect + 1;
/// A request, with a client's mark in the place of a stamp. The reply is `Stamps`.
inline constexpr std::uint64_t kLastTaken = kConnect + 2;

/// The broker, the counters, and the client's index in them.
using Admission = std::tuple<AnyRef, SharedTensor, std::uint32_t>;

// To an inbox. The type of an offer is its label.

/// Beside a label: the item cannot be sent, and the offer holds the text of why.
inline constexpr std::uint64_t kUnsendable = ClientCounters::kWanted;
/// Offers have been recalled, or an event that the client awaits has happened.
inline constexpr std::uint64_t kWake = ClientCounters::kServed;

/// The memory of the queue's `ItemRing`.
inline constexpr std::uint64_t kRing = kWake + 1;

/// To both: every sender is gone. The text says why the stream is cut off, if it is.
inline constexpr std::uint64_t kEnd = kWake + kChanged + 1;

/// Sends one of these that has no reply. It never waits, and may be overtaken.
template <class Content = std::string>
void send_notice(const StrongRefPtr& to, std::uint64_t type, Content content = {}) {
  TypedEnvelope<Content> notice(std::move(content), type);
  if (to->target()->try_send(notice).unwrap_or(false)) return;
  channels::send_eventually(to, notice.move_to_heap());
}

}  // namespace baton::detail::work_queue
