#include "actors/src/signals/sigterm_watch.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>

#include "actors/src/actor.hpp"
#include "actors/src/core.hpp"
#include "actors/src/signals/sigterm.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kDrainedText = "it finished its work first";
constexpr std::chrono::milliseconds kLookAfterSigterm{50};

std::atomic<int> sigterm_event{-1};
std::atomic<bool> has_had_sigterm{false};

void announce_sigterm() {
  has_had_sigterm = true;
  ::eventfd_write(sigterm_event, 1);
}

}  // namespace

bool SigtermWatch::has_drained(const Reason& reason) {
  return reason.cause == Cause::signal && reason.text == kDrainedText;
}

void SigtermWatch::start() {
  auto opened = Fd::open("wait for SIGTERM", [] { return ::eventfd(0, EFD_CLOEXEC); });
  if (opened.is_err()) return;
  const Immortal<Fd> event(*std::move(opened));  // The handler outlasts the node.
  auto watch = core_.service().watch(event.value, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->begin();
  });
  if (watch.is_err()) return;
  watch_ = *std::move(watch);
  sigterm_event = event.value.get();
  catch_sigterm(announce_sigterm);
}

bool SigtermWatch::adopt_orphan(bool has_parent_had_it) {
  is_orphan_ = has_had_sigterm || has_parent_had_it;
  if (is_orphan_) begin();
  return is_orphan_;
}

void SigtermWatch::begin() {
  if (began_ != kNever) return;
  began_ = worked_at_ = took_mail_at_ = Clock::now();
  look();
}

void SigtermWatch::look() {
  const auto now = Clock::now();
  const auto limit = core_.options().stop_timeout.length();
  const auto actor = std::dynamic_pointer_cast<Actor>(core_.registry().find(Mailbox::kHosted));
  if (actor && has_work(*actor)) worked_at_ = now;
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
  core_.timers().after(kLookAfterSigterm, [self = shared_from_this()] { self->look(); });
}

bool SigtermWatch::has_work(Actor& actor) {
  const auto status = actor.status(false);
  const bool has_taken = std::exchange(taken_, status.taken) != status.taken;
  if (has_taken) took_mail_at_ = Clock::now();
  return has_taken || status.backlog != 0 || status.expects_replies ||
         core_.remotes().has_open_asks();
}

}  // namespace baton::detail
