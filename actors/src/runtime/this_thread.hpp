#pragma once

#include <atomic>

namespace baton::detail {

class Actor;
class LongWait;
class Scheduler;
class WaitState;

/// What the calling thread is doing for Baton.
struct ThisThread {
  Scheduler* worker_of = nullptr;  ///< Set on a shared worker, which must never block.
  bool between_jobs = false;       ///< That worker looks at the run queue before anything else.
  Actor* actor = nullptr;          ///< The one being run.
  const std::atomic<bool>* interrupted = nullptr;  ///< Ends every wait once it is true.
  LongWait* long_wait = nullptr;                   ///< What its waits are slices of.
  WaitState* wait_state = nullptr;                 ///< The actor's.
};

inline constinit thread_local ThisThread this_thread;

}  // namespace baton::detail
