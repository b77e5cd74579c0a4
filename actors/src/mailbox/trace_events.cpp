#include "actors/src/mailbox/trace_events.hpp"

#include <bit>

#include "actors/src/mailbox/target.hpp"

namespace baton::detail::tracing {
namespace {

const Target* running_actor() noexcept {
  return this_thread.actor != nullptr ? &this_thread.actor->target() : nullptr;
}

}  // namespace

bool is_visible(const Target& target) noexcept { return target.runtime().options().inspectable; }

Event event_of(const Target* actor, Event::Kind kind, std::string_view name,
               std::uint64_t value) noexcept {
  Event event{.kind = kind, .fields = {.value = value}, .name = name};
  if (actor != nullptr) {
    event.fields.actor = actor->profile().id;
    event.track = actor->profile().name;
    if (actor == running_actor()) event.fields.call = this_thread.actor->traced_call();
  }
  return event;
}

[[gnu::noinline]] void record_send(const Target& to, Envelope& envelope) noexcept {
  if (envelope.trace_flow != 0 || !is_visible(to)) return;
  auto event =
      event_of(running_actor(), envelope.responder ? Event::Kind::ask : Event::Kind::tell,
               to.profile().name, std::bit_cast<std::uintptr_t>(envelope.responder.port().get()));
  event.fields.flow = envelope.trace_flow = new_flow();
  record_instant(event);
}

[[gnu::noinline]] void record_reply(const Target& from, const ReplyPort& future) noexcept {
  if (!is_visible(from)) return;
  record_instant(event_of(running_actor(), Event::Kind::reply, from.profile().name,
                          std::bit_cast<std::uintptr_t>(&future)));
}

void record_copy(std::string_view reason, std::uint64_t bytes) noexcept {
  const Target* actor = running_actor();
  if (actor != nullptr && !is_visible(*actor)) return;
  const auto event = event_of(actor, Event::Kind::copy, reason, bytes);
  if (CopyTimer::began == kNever) return record_instant(event);
  record_past(event, std::exchange(CopyTimer::began, kNever));
}

[[gnu::noinline]] void record_end(const Target& actor, const Reason& reason) {
  if (!actor.profile().is_actor || !is_visible(actor)) return;
  // A node that is leaving loses its links, to actors that may live on.
  if (reason.cause == Cause::link_lost && actor.runtime().is_closing()) return;
  const auto text = to_string(reason);
  record_instant(
      event_of(&actor, Event::Kind::end, text, static_cast<std::uint64_t>(reason.cause)));
}

[[gnu::noinline]] void record_restart(const Target& child) noexcept {
  if (!is_visible(child)) return;
  record_instant(event_of(running_actor(), Event::Kind::restart, child.profile().name));
}

}  // namespace baton::detail::tracing
