#include "actors/src/supervision/stand_in.hpp"

#include "actors/src/core.hpp"

namespace baton::detail {

// Not `is_actor`: the incarnation is what is counted and may stall. `on_worker` has a frame wake a
// worker, which can run the incarnation too.
StandIn::StandIn(const Target& first)
    : Forwarder(first.core().shared_from_this(), {.name = first.profile().name,
                                                  .capacity = first.profile().capacity,
                                                  .overflow = first.profile().overflow,
                                                  .on_worker = true}) {}

bool StandIn::attach(PinPtr incarnation) {
  std::unique_lock lock(state_mutex_);
  if (dismissed_) return false;
  incarnation_ = incarnation;
  const auto former = exchange_destination(std::move(incarnation));
  lock.unlock();
  poke();
  return true;
}

PinPtr StandIn::pause() {
  PinPtr former;  // Dropped unlocked.
  const std::scoped_lock lock(state_mutex_);
  former = exchange_destination(nullptr);
  return incarnation_;
}

void StandIn::vacate(Reason reason) {
  pause();
  std::unique_lock lock(state_mutex_);
  const auto ended = std::exchange(incarnation_, nullptr);
  const bool for_good = dismissed_;
  lock.unlock();
  if (for_good) finish(std::move(reason));
}

void StandIn::count_restart() noexcept {
  ++restarts_;
  core().count_restart();
}

void StandIn::obey(Command command) {
  switch (command.order) {
    case Command::Order::drain:
      close(draining_error());
      draining_ = true;
      return poke();
    case Command::Order::stop:
      return abort({});
    case Command::Order::kill:
      if (const auto victim = pause()) victim->target()->obey(std::move(command));
      return;
    case Command::Order::link:
    case Command::Order::hold:
    case Command::Order::lease:
    case Command::Order::probe:
      return Mailbox::obey(std::move(command));
  }
}

void StandIn::abort(Reason reason) {
  close_for(reason);
  {
    const std::scoped_lock lock(state_mutex_);
    if (!verdict_ && !reason.is_normal()) verdict_ = std::move(reason);
  }
  pause();
  dismiss(Command::Order::stop);
}

void StandIn::finish(Reason reason) {
  std::unique_lock lock(state_mutex_);
  dismissed_ = true;
  const auto last = std::exchange(incarnation_, nullptr);
  if (verdict_) reason = *verdict_;
  lock.unlock();
  Forwarder::finish(std::move(reason));
}

void StandIn::on_emptied() {
  // A message may have come between the attendant's look and the order to drain.
  if (draining_ && is_empty() && draining_.exchange(false)) dismiss(Command::Order::drain);
}

void StandIn::dismiss(Command::Order order) {
  std::unique_lock lock(state_mutex_);
  dismissed_ = true;
  const auto last = incarnation_;
  lock.unlock();
  last ? last->target()->obey({.order = order}) : finish({});
}

}  // namespace baton::detail
