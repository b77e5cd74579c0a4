#include "baton/supervisor.hpp"

#include <fmt/core.h>

#include <exception>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/supervision/supervisor_actor.hpp"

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

Result<detail::SupervisorParts> detail::SupervisorParts::start(const Node& node,
                                                               SupervisorOptions options,
                                                               ChildKind kind) {
  BATON_TRY(baton::check(options));
  if (options.name.empty()) options.name = SupervisorOptions{}.name;
  const SpawnOptions how{.name = options.name, .mailbox = 1, .dedicated_thread = true};
  auto new_children = std::make_shared<detail::NewChildren>();
  auto actor = BATON_TRY(node.spawn<detail::SupervisorActor>(
      how, &detail::NodeAccess::core(node).surveyor(), std::move(options), kind, new_children));
  return SupervisorParts{RefAccess::strong_ref(actor), std::move(new_children)};
}

Result<Supervisor> Supervisor::start(const Node& node, SupervisorOptions options) {
  auto [actor, new_children] =
      BATON_TRY(detail::SupervisorParts::start(node, std::move(options), detail::ChildKind::plain));
  return Supervisor(detail::RefAccess::make<AnyRef>(std::move(actor)), std::move(new_children));
}

Supervisor& Supervisor::operator=(Supervisor other) noexcept {
  std::swap<AnyRef>(*this, other);
  new_children_.swap(other.new_children_);
  return *this;
}

Supervisor::~Supervisor() {
  if (!strong_ref() || strong_ref()->inherited()) return;
  const auto* ending = detail::this_thread.interrupted;
  const bool is_failing = std::uncaught_exceptions() != 0 || (ending != nullptr && *ending);
  is_failing ? stop() : drain();
  if (detail::Actor::current() == strong_ref()->target().get()) return;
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
  if (strong_ref() && strong_ref()->inherited()) {
    return FutureAccess::future<void>(ReplySlot::failed(detail::Generation::error()));
  }
  for (const auto* ref : {static_cast<const AnyRef*>(this), &child}) {
    const auto target = detail::usable(detail::RefAccess::strong_ref(*ref));
    if (target.is_err()) return FutureAccess::future<void>(ReplySlot::failed(target.error()));
  }
  auto slot = std::make_shared<ReplySlot>(strong_ref()->target(), detail::kNever);
  detail::TypedEnvelope<AnyRef> request{AnyRef(child)};
  request.responder = detail::Responder(slot);
  const auto sent = strong_ref()->target()->try_send_past_capacity(request);
  if (sent.is_err()) request.responder.fail(sent.error());
  return FutureAccess::future<void>(std::move(slot));
}

Result<detail::StrongRefPtr> Supervisor::adopt(Restart restart, detail::Launch launch,
                                               detail::UnsavedNotice unsaved) const {
  return detail::SupervisorParts{strong_ref(), new_children_}.adopt(restart, std::move(launch),
                                                                    std::move(unsaved));
}

Result<detail::StrongRefPtr> detail::SupervisorParts::adopt(Restart restart, Launch launch,
                                                            UnsavedNotice unsaved) const {
  if (actor && actor->inherited()) return detail::Generation::error();
  detail::Target& supervisor_actor = *BATON_TRY(detail::usable(actor));
  if (supervisor_actor.is_closed()) return supervisor_actor.refusal();
  auto child = BATON_TRY(
      detail::ChildState::start(supervisor_actor.messaging(), restart,
                                detail::channels::passing_senders_again(std::move(launch))));
  child.set_unsaved_notice(std::move(unsaved));
  auto ref = detail::RefAccess::strong_ref(child.ref());
  if (!new_children->add(child)) {
    child.incarnation()->kill();
    child.close({.cause = Cause::killed});
    return supervisor_actor.refusal();
  }
  // Uncounted, or a long drain that follows it would be reported as a stall.
  detail::TypedEnvelope<std::monostate> notice(std::monostate{});
  static_cast<void>(supervisor_actor.try_send_past_capacity(notice));
  return ref;
}

}  // namespace baton
