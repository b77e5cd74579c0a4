#include "actors/src/actor/actor_loop.hpp"

#include <fcntl.h>

#include "actors/src/actor/actor.hpp"
#include "transport/src/os/socket.hpp"

namespace baton::detail {

ActorLoop::ActorLoop(Actor& actor, Fd fd, Calls calls)
    : actor_(std::static_pointer_cast<Actor>(actor.shared_from_this())),
      runtime_(actor.runtime().shared_from_this()),
      fd_(std::move(fd)),
      calls_(std::move(calls)) {}

Result<std::shared_ptr<ActorLoop>> ActorLoop::attach(Actor& actor, int fd, Calls calls) {
  auto own =
      BATON_TRY(Fd::open("watch an event loop", [&] { return ::fcntl(fd, F_DUPFD_CLOEXEC, 0); }));
  auto loop = std::make_shared<ActorLoop>(actor, std::move(own), std::move(calls));
  loop->self_ = loop;
  loop->watch_ = BATON_TRY(actor.runtime().service().watch(loop->fd_, [weak = loop->self_] {
    if (const auto living = weak.lock()) living->note_event();
  }));
  actor.adopt(loop);
  return loop;
}

void ActorLoop::plan(Timeout next, State state) {
  if (is_closed_ || runtime_->inherited()) return;
  state_ = state;
  is_due_ = false;
  // The watch tells only of new events.
  if (next.length().count() == 0 || has_events()) return note_event();
  if (next.is_never()) return cancel_timer();
  Timers& timers = runtime_->timers();
  const Deadline due = timers.deadline_after(next);
  if (timer_ && timer_->first <= due && !timers.has_passed(timer_->first)) return;
  cancel_timer();
  timer_ = timers.at(due, [weak = self_] {
    if (const auto living = weak.lock()) living->note_event();
  });
}

void ActorLoop::wake() {
  if (is_closed_ || runtime_->inherited()) return;
  is_due_ = true;
  if (const auto actor = actor_.lock()) actor->ask_for_side_work();
}

void ActorLoop::close() {
  is_closed_ = true;
  cancel_timer();
  watch_ = {};
  // Here, since the last to let go of the loop may be a thread that must run no user code.
  calls_.step = nullptr;
  calls_.cut = nullptr;
  calls_.abandon = nullptr;
}

bool ActorLoop::has_events() const noexcept {
  return is_due_ || poll_readable(fd_.get(), Deadline());
}

void ActorLoop::note_event() {
  is_due_ = true;
  const auto actor = actor_.lock();
  if (actor && actor->needs_loop()) actor->ask_for_side_work();
}

void ActorLoop::cancel_timer() {
  if (timer_) runtime_->timers().cancel(*std::exchange(timer_, std::nullopt));
}

}  // namespace baton::detail
