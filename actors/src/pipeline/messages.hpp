#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "actors/src/inspection/stats_message.hpp"
#include "baton/detail/pipeline_plan.hpp"

// What the parts of a pipeline say to each other, apart from items.
//
// Items go straight from stage to stage, and consumers acknowledge them straight to their
// producers. The coordinator hears only of beginnings, ends and deaths.

namespace baton::detail::pipeline {

#define BATON_PIPELINE_MESSAGE(Type, ...) \
  BATON_MESSAGE_NAMED(Type, "baton.pipeline." #Type, __VA_ARGS__)

inline constexpr int kSequenceBits = 54;
static_assert(PipelineOptions::kMaxStages <= 1U << (64 - kSequenceBits));

constexpr Ticket ticket_of(std::uint64_t producer, std::uint64_t sequence) noexcept {
  return (producer << kSequenceBits) | sequence;
}
constexpr std::uint64_t producer_of(Ticket ticket) noexcept { return ticket >> kSequenceBits; }
constexpr std::uint64_t sequence_of(Ticket ticket) noexcept {
  return ticket & (ticket_of(1, 0) - 1);
}

/// A stage's first message. Each replica of each stage is a *member*, and they are numbered from
/// the first producer to the last consumer.
struct StageConfig {
  AnyRef coordinator;
  std::uint32_t member = 0;
  std::uint32_t depth = 0;
  bool ordered = false;
  bool lossless = false;
  Route route;

  std::uint32_t consumers = 0;  ///< How many members are consumers.

  // For a consumer.
  std::uint32_t consumer = 0;  ///< Its number among those.
  std::uint32_t replica = 0;
  std::uint32_t replicas = 1;
  std::vector<AnyRef> receipts;  ///< Where each producer takes `Receipt`s.
};
BATON_PIPELINE_MESSAGE(StageConfig, coordinator, member, depth, ordered, lossless, route, consumers,
                       consumer, replica, replicas, receipts)

/// The reply to it. Only a producer has the two refs.
struct Contact {
  std::int32_t pid = 0;
  std::optional<AnyRef> control;
  std::optional<AnyRef> receipts;
};
BATON_PIPELINE_MESSAGE(Contact, pid, control, receipts)

/// A consumer's number, and the first sequence number that it is not done with.
using Receipt = std::pair<std::uint32_t, std::uint64_t>;

/// From a stage to itself: go on once the mail that is waiting has been handled.
struct Resume {};
BATON_PIPELINE_MESSAGE(Resume)

// To the coordinator, and from there to the keepers.

struct Start {};
BATON_PIPELINE_MESSAGE(Start)

struct Stop {};
BATON_PIPELINE_MESSAGE(Stop)

/// To a keeper, which replies with how often it has now resent its oldest item.
struct Resend {};
BATON_PIPELINE_MESSAGE(Resend)

// To the coordinator.

/// The pipeline's handle has been dropped.
struct Cancel {
  bool is_orderly = false;  ///< The items that are under way are consumed first.
};
BATON_PIPELINE_MESSAGE(Cancel, is_orderly)

/// It is passed on to the consumers.
struct EndOfStream {
  std::uint32_t producer = 0;
  std::uint64_t length = 0;
};
BATON_PIPELINE_MESSAGE(EndOfStream, producer, length)

struct Finished {
  std::uint32_t member = 0;
  Value result;
};
BATON_PIPELINE_MESSAGE(Finished, member, result)

struct Failed {
  std::uint32_t member = 0;
  Error error;
};
BATON_PIPELINE_MESSAGE(Failed, member, error)

/// A member has lost its link to an actor that it sends to. Only the coordinator can tell whether
/// that is because the actor has died.
struct OutOfReach {
  std::uint32_t member = 0;
  Down down;
};
BATON_PIPELINE_MESSAGE(OutOfReach, member, down)

struct FinalStats {
  std::uint32_t member = 0;
  Stats stats;
};
BATON_PIPELINE_MESSAGE(FinalStats, member, stats)

#undef BATON_PIPELINE_MESSAGE

/// The depth bounds what a pipeline's mailboxes hold, so none is given a limit that it could reach.
inline constexpr std::uint32_t kMailbox = SpawnOptions::kMaxMailbox;

template <class M>
void tell(Context& context, const AnyRef& to, M message) {
  TypedEnvelope<M> typed(std::move(message));
  ContextAccess::post(context, RefAccess::strong_ref(to), typed);
}

template <class Reply, class M>
Future<Reply> ask(const AnyRef& to, M message, Timeout timeout = Timeout::never()) {
  TypedEnvelope<M> typed(std::move(message));
  return FutureAccess::future<Reply>(request(RefAccess::strong_ref(to), typed, timeout, true));
}

}  // namespace baton::detail::pipeline
