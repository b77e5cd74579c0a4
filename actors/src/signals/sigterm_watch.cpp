#include "actors/src/signals/sigterm_watch.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "actors/src/actor/actor.hpp"
#include "actors/src/signals/sigterm.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail {
namespace {

constexpr std::chrono::milliseconds kLookAfterSigterm{50};

std::atomic<int> sigterm_event{-1};
std::atomic<bool> has_had_sigterm{false};

void announce_sigterm() {
  has_had_sigterm = true;
  ::eventfd_write(sigterm_event, 1);
}

}  // namespace

bool SigtermWatch::has_come(const Peer* parent) {
  return has_had_sigterm || (parent != nullptr && parent->pool().has_sigterm());
}

void SigtermWatch::start() {
  auto opened = Fd::open("wait for SIGTERM", [] { return ::eventfd(0, EFD_CLOEXEC); });
  if (opened.is_err()) return;
  const Immortal<Fd> event(*std::move(opened));  // The handler outlasts the node.
  auto watch = runtime_.service().watch(event.value, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->begin();
  });
  if (watch.is_err()) return;
  watch_ = *std::move(watch);
  sigterm_event = event.value.get();
  catch_sigterm(announce_sigterm);
}

bool SigtermWatch::adopt_orphan() {
  is_orphan_ = has_come(parent_.get());
  is_orphan_ ? begin() : parent_.reset();
  return is_orphan_;
}

void SigtermWatch::begin() {
  if (began_ != kNever) return;
  began_ = worked_at_ = took_mail_at_ = Clock::now();
  look();
}

void SigtermWatch::look() {
  const auto now = Clock::now();
  const auto limit = runtime_.options().stop_timeout.length();
  const auto actor =
      std::dynamic_pointer_cast<Actor>(remotes_.messaging().registry.find(Mailbox::kHosted));
  if (actor && has_work(*actor)) worked_at_ = now;
  share_time_of_work(now);
  if (actor && is_orphan_) actor->begin_wind_down();
  // A parent that is winding it down may still have others send to it, and has limits of its own.
  const bool is_parents = actor && !is_orphan_ && actor->is_winding_down();
  const bool is_time = now - worked_at_ >= kIdle || now - began_ >= limit;
  if (actor && is_time && !is_draining_ && !is_parents) {
    is_draining_ = true;
    took_mail_at_ = now;
    actor->drain_for({.cause = Cause::signal, .code = SIGTERM, .text = std::string(kDrainedText)});
  }
  if ((is_draining_ || !actor) && now - took_mail_at_ >= limit) {
    static_cast<void>(std::signal(SIGTERM, SIG_DFL));
    ::kill(::getpid(), SIGTERM);
  }
  runtime_.timers().after(kLookAfterSigterm, [self = shared_from_this()] { self->look(); });
}

void SigtermWatch::share_time_of_work(Deadline now) {
  const auto learn_from = [&](const Peer& peer) {
    // A program that outlives the signal is finishing something that Baton cannot see.
    const bool is_finishing = peer.pool().has_sigterm() && !peer.has_ended();
    const Deadline noted{Deadline::duration(peer.pool().work_after_sigterm())};
    worked_at_ = std::max(worked_at_, is_finishing ? now : std::min(noted, now));
  };
  const auto tell = [&](const Peer& peer) {
    // If this overwrites a later time, its writer puts that back at its next look.
    const auto ticks = worked_at_.time_since_epoch().count();
    if (peer.pool().work_after_sigterm() < ticks) peer.pool().work_after_sigterm() = ticks;
  };
  const Peer& self = *runtime_.transport().self();
  learn_from(self);
  if (parent_) learn_from(*parent_);
  runtime_.transport().ledger().read_journals();
  runtime_.transport().ledger().for_each_token_holder(
      [&](std::uint64_t /*number*/, const Peer& holder) { learn_from(holder); });
  tell(self);
  if (parent_) tell(*parent_);
}

bool SigtermWatch::has_work(Actor& actor) {
  const auto status = actor.status(false);
  const bool has_taken = std::exchange(taken_, status.taken) != status.taken;
  if (has_taken) took_mail_at_ = Clock::now();
  return has_taken || status.backlog != 0 || status.expects_replies || remotes_.has_open_asks();
}

}  // namespace baton::detail
