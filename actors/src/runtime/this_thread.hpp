#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace baton::detail {

class CafActor;
class LongWait;
class Scheduler;
class Target;
class WaitState;

/// What the layers below `actor/` need of the actor that a thread is running.
class RunningActor {
 public:
  /// A reply that keeps the actor from ending: one that it has deferred, or is to pass on.
  enum class Owed : std::uint8_t { promise, forward };

  virtual ~RunningActor() = default;
  [[nodiscard]] virtual Target& target() noexcept = 0;
  [[nodiscard]] virtual const std::string& name() const noexcept = 0;
  [[nodiscard]] virtual const Scheduler& scheduler() const noexcept = 0;
  /// As `tracing::Event::Fields::call`, for what the calling thread does now.
  [[nodiscard]] virtual std::uint64_t traced_call() const noexcept = 0;
  /// Whether the ask in hand has one.
  [[nodiscard]] virtual bool has_deadline() const noexcept = 0;
  /// The handler has gone on, so an exception that destroyed senders was caught.
  virtual void release_unwound_senders() noexcept = 0;
  /// For a handler that is about to sleep, perhaps until its own messages have had an effect: sends
  /// what fits, and has the thread woken when more may.
  virtual void keep_sending() = 0;
  /// False if the actor does not count such a reply. Otherwise any thread calls `end_owing` later.
  virtual bool begin_owing(Owed reply) noexcept = 0;
  virtual void end_owing(Owed reply) noexcept = 0;
};

/// What the calling thread is doing for Baton.
struct ThisThread {
  Scheduler* worker_of = nullptr;  ///< Set on a shared worker, which must never block.
  bool between_jobs = false;       ///< That worker looks at the run queue before anything else.
  CafActor* kept_job = nullptr;    ///< What that worker runs as soon as it has polled.
  RunningActor* actor = nullptr;
  const std::atomic<bool>* interrupted = nullptr;  ///< Ends every wait once it is true.
  LongWait* long_wait = nullptr;                   ///< What its waits are slices of.
  WaitState* wait_state = nullptr;                 ///< The actor's.
  std::uint64_t handling = 0;                      ///< See `ListedWait::handling`.
};

inline constinit thread_local ThisThread this_thread;

}  // namespace baton::detail
