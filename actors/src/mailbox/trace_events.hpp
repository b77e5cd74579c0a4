#pragma once

#include <cstdint>
#include <string_view>

#include "actors/src/runtime/recording.hpp"

// What a timeline shows of messages and actors. Call these only if `is_recording()`.

namespace baton::detail {
class Envelope;
class ReplyPort;
class Target;
}  // namespace baton::detail

namespace baton::detail::tracing {

/// Whether its node lets itself be recorded. Another in its process may do so though it does not.
bool is_visible(const Target& target) noexcept;

/// An event on the track of `actor`, or if that is null, of the calling thread.
Event event_of(const Target* actor, Event::Kind kind, std::string_view name,
               std::uint64_t value = 0) noexcept;

/// Gives `envelope` the flow that leads to its handler, unless an earlier attempt has.
void record_send(const Target& to, Envelope& envelope) noexcept;
void record_reply(const Target& from, const ReplyPort& future) noexcept;
void record_copy(std::string_view reason, std::uint64_t bytes) noexcept;
/// For an actor of this node, or the proxy of one.
void record_end(const Target& actor, const Reason& reason);
void record_restart(const Target& child) noexcept;

}  // namespace baton::detail::tracing
