#include "actors/src/supervision/ward.hpp"

#include <algorithm>

#include "actors/src/child.hpp"
#include "actors/src/core.hpp"

namespace baton::detail {

Result<Ward> Ward::start(Core& core, Restart restart, Launch launch) {
  SupervisedSpawn spawn;
  const auto first = spawn.launch(core, launch);
  if (first.is_err()) {
    if (spawn.stand_in())
      spawn.stand_in()->finish({.cause = Cause::error, .text = first.error().message()});
    return first.error();
  }
  Ward ward(std::move(spawn), restart, std::move(launch));
  ward.attach(*first);
  return ward;
}

Ward::Ward(SupervisedSpawn spawn, Restart restart, Launch launch)
    : stand_in_(spawn.stand_in()),
      ref_(RefAccess::make<AnyRef>(spawn.pin())),
      restart_(restart),
      launch_(std::move(launch)),
      spawn_(std::move(spawn)) {}

Timeout Ward::next_backoff(const SupervisorOptions& options) {
  if (std::exchange(lifetime_, {}) >= options.restart_period.length()) backoff_ = {};
  backoff_ = std::clamp(2 * backoff_, options.min_backoff.length(), options.max_backoff.length());
  return backoff_;
}

Result<void> Ward::relaunch() {
  due_.reset();
  const auto incarnation = BATON_TRY(spawn_.launch(stand_in_->core(), launch_));
  stand_in_->count_restart();
  attach(incarnation);
  return {};
}

void Ward::replace(Promise<void> done) {
  awaiting_.push_back(std::move(done));
  spawn_.follow_own_path();
  if (!incarnation_) return;
  pause();
  RefAccess::pin(*incarnation_)->target()->obey({.order = Command::Order::retire});
}

void Ward::stop_for_restart() {
  if (restart_ == Restart::never && !is_being_replaced()) return incarnation_->stop();
  RefAccess::pin(*incarnation_)->target()->obey({.order = Command::Order::replace});
}

void Ward::conclude_replacement(const Result<void>& outcome) {
  for (Promise<void>& done : std::exchange(awaiting_, {})) {
    outcome.is_ok() ? done.reply() : done.fail(outcome.error());
  }
}

void Ward::close(Reason reason) {
  stand_in_->finish(std::move(reason));
  conclude_replacement(stand_in_->refusal());
}

void Ward::attach(const PinPtr& incarnation) {
  incarnation_ = RefAccess::make<AnyRef>(incarnation);
  started_ = stand_in_->core().timers().now();
  if (!stand_in_->attach(incarnation)) incarnation_->stop();
}

bool Ward::await_end(Timeout patience) {
  const auto is_late = [](const Result<Reason>& joined) {
    return joined.is_err() && joined.error().kind() != ErrorKind::closed;
  };
  auto joined = incarnation_->join(std::min<std::chrono::nanoseconds>(patience.length(), kNotice));
  if (is_late(joined) && patience.length() > kNotice) {
    announce_wait();
    joined = incarnation_->join(patience.length() - kNotice);
  }
  if (is_late(joined)) {
    stand_in_->core().log(LogLevel::warning, "gave up waiting for " + in_quotes(ref_.name()) +
                                                 " to stop for its restart (stop_timeout)");
    incarnation_->kill();
    joined = incarnation_->join(Child::kGrace);
  }
  if (is_late(joined)) give_up_as_stuck();
  if (joined.is_ok()) note_end(std::move(*joined));
  return !incarnation_;
}

void Ward::announce_wait() const {
  stand_in_->core().log(LogLevel::warning,
                        "waiting for " + in_quotes(ref_.name()) + " to stop for its restart");
}

void Ward::give_up_as_stuck() {
  stand_in_->core().log(LogLevel::error,
                        in_quotes(ref_.name()) +
                            " is stuck in a handler, and its supervisor goes on without waiting "
                            "for it: only an actor in a process of its own can be cut short");
  note_end({.cause = Cause::killed});
}

void Ward::note_end(Reason reason) {
  incarnation_.reset();
  lifetime_ = stand_in_->core().timers().now() - started_;
  last_reason_ = reason;
  stand_in_->vacate(std::move(reason));
}

bool Arrivals::add(Ward& ward) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) wards_.push_back(std::move(ward));
  return !closed_;
}

std::vector<Ward> Arrivals::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(wards_, {});
}

void Arrivals::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

}  // namespace baton::detail
