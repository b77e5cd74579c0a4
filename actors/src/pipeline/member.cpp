#include "actors/src/pipeline/member.hpp"

#include <unistd.h>

#include <algorithm>

#include "baton/node.hpp"

namespace baton::detail::pipeline {

void Route::post(std::size_t stage, Ticket ticket, EnvelopeOffer offered, Context& context) const {
  const auto& replicas = stages[stage];
  ContextAccess::post(context, RefAccess::strong_ref(replicas[ticket % replicas.size()]), offered);
}

bool Route::leads_to(const AnyRef& actor) const {
  return std::ranges::any_of(stages, [&](const std::vector<AnyRef>& replicas) {
    return std::ranges::find(replicas, actor) != replicas.end();
  });
}

Error wrong_item(const std::string& expected) {
  return {ErrorKind::type_mismatch, "it was sent an item that is no " + printable(expected) +
                                        ": build every stage's program from the same roles"};
}

void monitor(const Route& route, Context& context) {
  for (const auto& replicas : route.stages) {
    for (const AnyRef& replica : replicas) context.monitor(replica);
  }
}

void report_if_lost(Down down, std::uint32_t member, const AnyRef& coordinator, Context& context) {
  if (down.reason.cause != Cause::link_lost) return;
  tell(context, coordinator, OutOfReach{member, std::move(down)});
}

void resume(Actor& actor) { actor.deliver(std::make_unique<TypedEnvelope<Resume>>(Resume{})); }

Result<void> Member::handle(Envelope& envelope, Context& context) {
  if (!config_) [[unlikely]] {
    config_ = BATON_TRY(open<StageConfig>(envelope));
    Contact contact{.pid = ::getpid()};
    BATON_TRY(prepare(contact, context));
    answer(envelope.responder, std::move(contact));
  } else if (!failed_) {
    auto worked = work(envelope, context);
    if (worked.is_err()) fail(std::move(worked).error(), context);
  }
  return {};
}

void Member::on_stop(const Reason& /*reason*/, Context& context) {
  if (!config_) return;
  leave();
  tell(context, config_->coordinator, FinalStats{config_->member, context.node().stats()});
}

void Member::on_down(Down down, Context& context) {
  report_if_lost(std::move(down), config_->member, config_->coordinator, context);
}

bool Member::on_undelivered(Undelivered& undelivered, Context& context) {
  if (!config_ || !sends_to(undelivered.to())) return false;
  // The coordinator hears of a death by itself, and of a lost link from `on_down`.
  if (undelivered.error().kind() != ErrorKind::closed) {
    fail(undelivered.error().context("cannot send to " + in_quotes(undelivered.to().name())),
         context);
  }
  return true;
}

void Member::fail(Error error, Context& context) {
  if (std::exchange(failed_, true)) return;
  tell(context, config_->coordinator, Failed{config_->member, std::move(error)});
}

}  // namespace baton::detail::pipeline
