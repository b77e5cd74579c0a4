#include "actors/src/supervision/child_state.hpp"

#include <algorithm>

#include "actors/src/remote/child_process.hpp"

namespace baton::detail {

Result<ChildState> ChildState::start(Messaging& messaging, Restart restart, Launch launch) {
  SupervisedSpawn spawn;
  const auto first = spawn.launch(messaging, launch);
  if (first.is_err()) {
    if (spawn.supervised_ref())
      spawn.supervised_ref()->finish({.cause = Cause::error, .text = first.error().message()});
    return first.error();
  }
  ChildState child(std::move(spawn), restart, std::move(launch));
  child.attach(*first);
  return child;
}

ChildState::ChildState(SupervisedSpawn spawn, Restart restart, Launch launch)
    : supervised_ref_(spawn.supervised_ref()),
      ref_(RefAccess::make<AnyRef>(spawn.strong_ref())),
      restart_(restart),
      launch_(std::move(launch)),
      spawn_(std::move(spawn)) {}

Timeout ChildState::next_backoff(const SupervisorOptions& options) {
  if (std::exchange(lifetime_, {}) >= options.restart_period.length()) backoff_ = {};
  backoff_ = std::clamp(2 * backoff_, options.min_backoff.length(), options.max_backoff.length());
  return backoff_;
}

Result<void> ChildState::relaunch() {
  due_.reset();
  const auto incarnation = BATON_TRY(spawn_.launch(supervised_ref_->messaging(), launch_));
  supervised_ref_->count_restart();
  attach(incarnation);
  return {};
}

void ChildState::replace(Promise<void> done) {
  awaiting_.push_back(std::move(done));
  spawn_.follow_own_path();
  if (!incarnation_) return;
  pause();
  RefAccess::strong_ref(*incarnation_)->target()->obey({.order = Command::Order::retire});
}

void ChildState::stop_for_restart() {
  if (restart_ == Restart::never && !is_being_replaced()) return incarnation_->stop();
  RefAccess::strong_ref(*incarnation_)->target()->obey({.order = Command::Order::replace});
}

void ChildState::conclude_replacement(const Result<void>& outcome) {
  for (Promise<void>& done : std::exchange(awaiting_, {})) {
    outcome.is_ok() ? done.reply() : done.fail(outcome.error());
  }
}

void ChildState::close(Reason reason) {
  supervised_ref_->finish(std::move(reason));
  conclude_replacement(supervised_ref_->refusal());
}

void ChildState::log_unsaved() {
  const std::string notice = unsaved_ ? unsaved_() : "";
  if (!notice.empty()) supervised_ref_->runtime().log(LogLevel::error, notice);
}

void ChildState::attach(const StrongRefPtr& incarnation) {
  incarnation_ = RefAccess::make<AnyRef>(incarnation);
  started_ = supervised_ref_->runtime().timers().now();
  if (!supervised_ref_->attach(incarnation)) incarnation_->stop();
}

bool ChildState::await_end(Timeout patience) {
  const auto is_late = [](const Result<Reason>& joined) {
    return joined.is_err() && joined.error().kind() != ErrorKind::closed;
  };
  auto joined = incarnation_->join(std::min<std::chrono::nanoseconds>(patience.length(), kNotice));
  if (is_late(joined) && patience.length() > kNotice) {
    announce_wait();
    joined = incarnation_->join(patience.length() - kNotice);
  }
  if (is_late(joined)) {
    supervised_ref_->runtime().log(LogLevel::warning,
                                   "gave up waiting for " + in_quotes(ref_.name()) +
                                       " to stop for its restart (stop_timeout)");
    incarnation_->kill();
    joined = incarnation_->join(ChildProcess::kGrace);
  }
  if (is_late(joined)) give_up_as_stuck();
  if (joined.is_ok()) note_end(std::move(*joined));
  return !incarnation_;
}

void ChildState::announce_wait() const {
  supervised_ref_->runtime().log(
      LogLevel::warning, "waiting for " + in_quotes(ref_.name()) + " to stop for its restart");
}

void ChildState::give_up_as_stuck() {
  supervised_ref_->runtime().log(
      LogLevel::error, in_quotes(ref_.name()) +
                           " is stuck in a handler, and its supervisor goes on without waiting "
                           "for it: only an actor in a process of its own can be cut short");
  note_end({.cause = Cause::killed});
}

void ChildState::note_end(Reason reason) {
  incarnation_.reset();
  lifetime_ = supervised_ref_->runtime().timers().now() - started_;
  last_reason_ = reason;
  supervised_ref_->vacate(std::move(reason));
}

bool NewChildren::add(ChildState& child) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) children_.push_back(std::move(child));
  return !closed_;
}

std::vector<ChildState> NewChildren::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(children_, {});
}

void NewChildren::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

}  // namespace baton::detail
