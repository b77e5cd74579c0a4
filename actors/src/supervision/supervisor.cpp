#include "baton/supervisor.hpp"

#include <fmt/core.h>

#include <exception>

#include "actors/src/actor.hpp"
#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/core.hpp"
#include "actors/src/reply_slot.hpp"
#include "actors/src/supervision/overseer.hpp"
#include "actors/src/this_thread.hpp"

namespace baton {
namespace {

Result<void> check(const SupervisorOptions& options) {
  if (options.max_restarts > SupervisorOptions::kMaxRestarts) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("max_restarts is at most {}, not {}: shorten restart_period instead",
                             SupervisorOptions::kMaxRestarts, options.max_restarts));
  }
  if (options.restart_period.length().count() == 0) {
    return Error(ErrorKind::invalid_argument,
                 "a supervisor's restart_period must be longer than zero");
  }
  if (options.min_backoff.length() > options.max_backoff.length()) {
    return Error(ErrorKind::invalid_argument, "min_backoff is above max_backoff: raise that too");
  }
  return {};
}

}  // namespace

Result<Supervisor> Supervisor::start(const Node& node, SupervisorOptions options) {
  BATON_TRY(check(options));
  if (options.name.empty()) options.name = SupervisorOptions{}.name;
  const SpawnOptions how{.name = options.name, .mailbox = 1, .dedicated_thread = true};
  auto arrivals = std::make_shared<detail::Arrivals>();
  auto actor = BATON_TRY(node.spawn<detail::Overseer>(how, std::move(options), arrivals));
  return Supervisor(std::move(actor), std::move(arrivals));
}

Supervisor& Supervisor::operator=(Supervisor other) noexcept {
  std::swap<AnyRef>(*this, other);
  arrivals_.swap(other.arrivals_);
  return *this;
}

Supervisor::~Supervisor() {
  if (!pin() || pin()->inherited()) return;
  const auto* ending = detail::this_thread.interrupted;
  const bool is_failing = std::uncaught_exceptions() != 0 || (ending != nullptr && *ending);
  is_failing ? stop() : drain();
  if (detail::this_thread.actor == pin()->target().get()) return;
  // An owner that has failed waits too, so that its successor never meets its children.
  const auto* interrupted = std::exchange(detail::this_thread.interrupted, nullptr);
  if (is_failing) {
    const auto joined = join(detail::WindDown::kPromptGrace);
    if (joined.is_err() && joined.error().kind() == ErrorKind::timed_out) kill();
  }
  static_cast<void>(join());
  detail::this_thread.interrupted = interrupted;
}

Future<void> Supervisor::restart(const AnyRef& child) const {
  using detail::FutureAccess, detail::ReplySlot;
  if (pin() && pin()->inherited()) {
    return FutureAccess::future<void>(ReplySlot::failed(detail::Generation::error()));
  }
  for (const auto* ref : {static_cast<const AnyRef*>(this), &child}) {
    const auto target = detail::usable(detail::RefAccess::pin(*ref));
    if (target.is_err()) return FutureAccess::future<void>(ReplySlot::failed(target.error()));
  }
  auto slot = std::make_shared<ReplySlot>(pin()->target(), detail::kNever);
  detail::Parcel<AnyRef> request{AnyRef(child)};
  request.responder = detail::Responder(slot);
  const auto sent = pin()->target()->try_send_past_capacity(request);
  if (sent.is_err()) request.responder.fail(sent.error());
  return FutureAccess::future<void>(std::move(slot));
}

Result<detail::PinPtr> Supervisor::adopt(Restart restart, detail::Launch launch) const {
  if (pin() && pin()->inherited()) return detail::Generation::error();
  detail::Target& overseer = *BATON_TRY(detail::usable(pin()));
  if (overseer.is_closed()) return overseer.refusal();
  auto ward = BATON_TRY(detail::Ward::start(
      overseer.core(), restart, detail::channels::passing_senders_again(std::move(launch))));
  auto child = detail::RefAccess::pin(ward.ref());
  if (!arrivals_->add(ward)) {
    ward.incarnation()->kill();
    ward.close({.cause = Cause::killed});
    return overseer.refusal();
  }
  // If there is no room, an earlier notice is waiting, and serves for this child too.
  detail::Parcel<std::monostate> notice(std::monostate{});
  static_cast<void>(overseer.try_send(notice));
  return child;
}

}  // namespace baton
