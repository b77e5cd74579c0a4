#include "actors/src/actor_pool/router.hpp"

#include <algorithm>

#include "actors/src/actor_pool/dispatch.hpp"
#include "actors/src/actor_pool/requests.hpp"

namespace baton::detail::actor_pool {

// As a supervised ref, it is not `is_actor`, and `on_worker` tells it from a channel.
Router::Router(Messaging& messaging, const SpawnOptions& options, StrongRefPtr supervisor)
    : PoolMailbox(messaging, {.name = options.name,
                              .capacity = options.mailbox,
                              .overflow = options.overflow,
                              .on_worker = true,
                              .counts_losses = true}),
      supervisor_(std::move(supervisor)) {}

std::shared_ptr<Router> Router::create(Messaging& messaging, const SpawnOptions& options,
                                       StrongRefPtr supervisor) {
  auto router = std::make_shared<Router>(messaging, options, std::move(supervisor));
  router->dispatch_ =
      std::make_shared<Dispatch>(messaging, router->profile(), router->roster_, router);
  return router;
}

void Router::begin() {
  static_cast<void>(exchange_destination(dispatch_->strong_ref()));
  caf_actor().monitor(supervisor_->target()->watchable(),
                      [this, keep = self()] { finish(supervisor_->target()->down().reason); });
}

void Router::set_resizer(StrongRefPtr resizer) {
  const std::scoped_lock lock(state_mutex_);
  if (!is_finished_) resizer_ = std::move(resizer);
}

StrongRefPtr Router::resizer() {
  const std::scoped_lock lock(state_mutex_);
  return resizer_;
}

void Router::note_member_available() { dispatch_->notify_room(); }

void Router::note_member_ended() {
  note_member_available();
  const auto lists = roster_->read();
  const auto has_ended = [](const Member& member) { return member.mailbox().has_ended(); };
  if (lists->ranks.empty() || !std::ranges::all_of(lists->ranks, has_ended)) return;
  for (const Member& member : lists->ranks) {
    const Down down = member.mailbox().down();
    const std::scoped_lock lock(state_mutex_);
    if (verdict_ || is_closed() || down.reason.is_normal()) continue;
    verdict_ = {.cause = Cause::error, .text = "no member is left: " + to_string(down)};
  }
  drain();
}

void Router::on_unreferenced() {
  constexpr std::chrono::milliseconds kLookAgain{50};  // No event announces the end of a tell.
  if (is_closed() || is_draining_ || is_referenced()) return;
  bool has_work = has_mail();
  roster_->read()->for_each([&](const Member& member) {
    has_work |= member.load->is_any_wanted(member.mailbox()) || member.mailbox().has_mail();
  });
  // A drain would give up on a long handler.
  if (!has_work) return drain();
  runtime().timers().after(kLookAgain, [keep = self()] { keep->on_unreferenced(); });
}

std::optional<Error> Router::objection_to(const Envelope& envelope) {
  if (is_closed()) return refusal();
  if (is_draining_ && !is_from_member(envelope)) return draining_error();
  return std::nullopt;
}

bool Router::is_from_member(const Envelope& envelope) {
  bool found = false;
  roster_->read()->for_each([&](const Member& member) {
    const auto incarnation = member.mailbox().destination();
    found |= incarnation && envelope.sender == tag_of(incarnation->target()->profile().id);
  });
  return found;
}

Result<bool> Router::try_send(EnvelopeOffer offered) {
  if (serve_request(*this, offered)) return true;
  if (auto error = objection_to(*offered)) return *std::move(error);
  return Forwarder::try_send(offered);
}

void Router::deliver(EnvelopePtr envelope) {
  if (serve_request(*this, envelope)) return;
  if (const auto error = objection_to(*envelope)) return give_up(*envelope, *error);
  Forwarder::deliver(std::move(envelope));
}

StrongRefPtr Router::destination() {
  const auto lists = roster_->read();
  if (lists->ranks.empty() || (lists->ranks.size() > 1 && !has_mail())) return nullptr;
  const auto backlog = [](const Member& member) {
    return member.mailbox().is_closed() ? 0 : member.mailbox().backlog() + 1;
  };
  return std::ranges::max_element(lists->ranks, {}, backlog)->ref;
}

MailboxStatus Router::status(bool recheck) {
  auto status = Mailbox::status(recheck);
  bool is_any_running = false;
  roster_->read()->for_each([&](const Member& member) {
    status.awaits.push_back(member.mailbox().profile().id);
    is_any_running |= member.running_incarnation() != nullptr;
  });
  // Its mail waits for a restart.
  if (!is_any_running && status.backlog != 0 && !is_closed()) {
    status.state = MailboxStatus::State::running;
  }
  return status;
}

void Router::obey(Command command) {
  using enum Command::Order;
  const auto order = command.order;
  if (order == Command::Order::drain) return this->drain();
  if (order == stop || order == replace || order == retire) return halt({}, stop);
  if (order == kill) return halt({.cause = Cause::killed}, kill);
  if (order == Command::Order::flush) return Forwarder::flush(std::move(command.responder));
  Mailbox::obey(std::move(command));
}

void Router::abort(Reason reason) {
  {
    const std::scoped_lock lock(state_mutex_);
    if (!verdict_ && !reason.is_normal()) verdict_ = reason;
  }
  halt(reason, Command::Order::stop);
}

void Router::drain() {
  is_draining_ = true;
  notify_room();
  supervisor_->target()->obey({.order = Command::Order::drain});
}

void Router::halt(const Reason& reason, Command::Order order) {
  close_for(reason);
  static_cast<void>(exchange_destination(nullptr));
  if (const auto actor = resizer()) actor->target()->obey({.order = Command::Order::kill});
  supervisor_->target()->obey({.order = order});
}

void Router::finish(Reason reason) {
  std::unique_lock lock(state_mutex_);
  is_finished_ = true;
  const auto actor = std::exchange(resizer_, nullptr);
  if (verdict_) reason = *verdict_;
  lock.unlock();
  if (actor) actor->target()->obey({.order = Command::Order::kill});
  Forwarder::finish(std::move(reason));
  // It may have this as a waker.
  dispatch_->notify_room();
}

}  // namespace baton::detail::actor_pool
