#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "actors/src/runtime/runtime.hpp"

namespace baton::detail {

class Actor;

/// Another language's event loop, which an actor's own thread runs between messages. The service
/// thread watches its descriptor and its next timer, so the actor sleeps where any other does.
class ActorLoop {
 public:
  /// What its tasks wait for.
  enum class State : std::uint8_t {
    idle,          ///< Each other, if anything.
    awaits_baton,  ///< Replies, items or room, and nothing else.
    working,       ///< Timers, descriptors or threads.
  };

  /// The actor's thread makes the first three, as it would call a hook. Each ends with `plan`.
  struct Calls {
    UniqueFunction<void()> step;     ///< Runs what is ready, and waits for nothing.
    UniqueFunction<void()> cut;      ///< Fails its waits in Baton, for a wind-down.
    UniqueFunction<void()> abandon;  ///< Cancels the tasks of messages, and lets them unwind.
    std::shared_ptr<Waker> on_abort;
  };

  /// Gives `actor` a loop whose events make `fd` readable. For any thread that runs its handlers.
  static Result<std::shared_ptr<ActorLoop>> attach(Actor& actor, int fd, Calls calls);

  // These three are for the actor's own thread, while the loop is not running.

  /// After each run: when it has to run again, if no event comes first.
  void plan(Timeout next, State state);
  /// A handler has given it something to do.
  void wake();
  /// Nothing wakes it from now on.
  void close();

  [[nodiscard]] const Calls& calls() const noexcept { return calls_; }
  [[nodiscard]] bool is_due() const noexcept { return is_due_; }
  [[nodiscard]] State state() const noexcept { return state_; }
  /// Whether it is due, or the service thread is about to find that it is.
  [[nodiscard]] bool has_events() const noexcept;

  ActorLoop(Actor& actor, Fd fd, Calls calls);

 private:
  void note_event();
  void cancel_timer();

  std::weak_ptr<Actor> actor_;
  std::weak_ptr<ActorLoop> self_;
  std::shared_ptr<Runtime> runtime_;
  Fd fd_;
  Calls calls_;
  ServiceThread::Watch watch_;
  std::optional<Timers::Key> timer_;
  std::atomic<bool> is_due_{false};
  std::atomic<bool> is_closed_{false};
  std::atomic<State> state_{State::idle};
};

}  // namespace baton::detail
