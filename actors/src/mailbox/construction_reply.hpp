#pragma once

#include <string>
#include <utility>

#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/runtime/debugger_prompt.hpp"
#include "baton/future.hpp"

// How a spawner waits for its actor to be constructed, and learns why that has failed.

namespace baton::detail {

/// As `Responder::fail`, but the error's details reach another process too.
inline void fail_construction(Responder& spawner, const Error& error) {
  const auto details = std::as_bytes(std::span(ErrorAccess::details(error)));
  TypedEnvelope<std::vector<std::byte>> reply({details.begin(), details.end()});
  reply.failure = std::make_unique<Error>(error);
  spawner.answer(reply);
}

/// Calls `wait`, which gives false once its deadline has passed. The time at a debugger's prompt,
/// as for a breakpoint in a constructor, does not count.
inline bool await_construction(Deadline deadline, FunctionRef<bool(Deadline)> wait) {
  constexpr std::chrono::milliseconds kSlice{250};
  if (deadline == kNever) return wait(kNever);
  while (true) {
    const auto begun = Clock::now();
    if (wait(std::min<Deadline>(deadline, begun + kSlice))) return true;
    if (is_debugger_at_prompt()) deadline += Clock::now() - begun;
    if (Clock::now() >= deadline) return false;
  }
}

/// The answer to a spawn request that was sent with no timeout of its own.
template <class Reply>
Result<Reply> take_construction_reply(std::shared_ptr<ReplySlot> slot, Deadline deadline) {
  Result<EnvelopePtr> reply = EnvelopePtr();
  await_construction(deadline, [&](Deadline until) {
    reply = await_reply(slot, until == kNever ? Timeout::never() : until - Clock::now());
    return !slot || reply.error().kind() != ErrorKind::timed_out;
  });
  const auto envelope = BATON_TRY(std::move(reply));
  if (!envelope->failure) return open<Reply>(*envelope);
  const auto details = BATON_TRY(open<std::vector<std::byte>>(*envelope));
  return ErrorAccess::with_details(*envelope->failure,
                                   {reinterpret_cast<const char*>(details.data()), details.size()});
}

}  // namespace baton::detail
