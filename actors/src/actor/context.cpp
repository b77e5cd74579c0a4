#include "baton/context.hpp"

#include <fmt/core.h>

#include "actors/src/actor/actor.hpp"

namespace baton {
namespace {

/// Throws, and so ends the actor, for a ref that has been moved from.
std::shared_ptr<detail::Target> target_of(const AnyRef& ref) {
  return detail::usable(detail::RefAccess::strong_ref(ref)).unwrap()->shared_from_this();
}

}  // namespace

const Node& Context::node() const noexcept { return actor_.messaging().hooks.node(); }

Timeout Context::deadline() const { return actor_.time_left(); }

bool Context::is_cancelled() const { return actor_.is_cancelled(); }

void Context::cancel(TimerId timer) { actor_.cancel_timer(timer); }

void Context::monitor(const AnyRef& other) { actor_.monitor(target_of(other)); }

void Context::demonitor(const AnyRef& other) { actor_.demonitor(*target_of(other)); }

void Context::link(const AnyRef& other) {
  using Order = detail::Command::Order;
  const auto target = target_of(other);
  actor_.obey({.order = Order::link, .other = target});
  target->obey({.order = Order::link, .other = actor_.shared_from_this()});
}

void Context::stop() { actor_.obey({.order = detail::Command::Order::stop}); }

detail::StrongRefPtr Context::strong_ref_self(const void* type) const {
  return actor_.strong_ref_self(type);
}

void Context::post_envelope(const detail::StrongRefPtr& to, detail::EnvelopeOffer offered) {
  actor_.post(to, offered);
}

void Context::when_ready(const std::shared_ptr<detail::ReplySlot>& slot, Closure closure) {
  actor_.when_ready(slot, std::move(closure));
}

std::pair<detail::Responder, std::shared_ptr<detail::ReplySlot>> Context::make_slot() {
  auto slot = std::make_shared<detail::ReplySlot>(actor_.shared_from_this(), detail::kNever);
  slot->hold(detail::OpenReply(&actor_, detail::RunningActor::Owed::promise));
  return {detail::ReplySlot::open_ask(slot), slot};
}

TimerId Context::start_timer(Timeout delay, bool repeat, Closure closure) {
  return actor_.start_timer(delay, repeat, std::move(closure));
}

namespace detail {

TimerId ContextAccess::put_off(Context& context, Timeout delay, UniqueFunction<void()> work) {
  return context.actor_.put_off(delay, std::move(work));
}

void ContextAccess::mark_as_server(Context& context) { context.actor_.mark_as_server(); }

std::optional<Error> ContextAccess::expire(Context& context, Deadline deadline) {
  return context.actor_.expire(deadline);
}

void ContextAccess::run_by(Context& context, Deadline deadline, FunctionRef<void()> work) {
  Actor& actor = context.actor_;
  auto own = actor.exchange_deadline(
      deadline == kNever ? nullptr : std::make_shared<AskDeadline>(deadline, false));
  work();  // If it throws, the actor ends.
  actor.exchange_deadline(std::move(own));
}

void report_unasked(Context& context, const Error& error) {
  const Actor& actor = ContextAccess::actor(context);
  actor.runtime().unread_failures().report(
      fmt::format("a message to {} that wanted no reply", in_quotes(actor.profile().name)), error);
}

}  // namespace detail
}  // namespace baton
