#pragma once

#include <atomic>

#include "baton/detail/function_ref.hpp"
#include "python/src/multiprocessing/futex.hpp"

namespace baton::python::mp {

/// Sleeps without the GIL, and runs Python's signal handlers. No event announces that another
/// process has died, so it calls `look` every 100 ms and when time is up. False if it timed out.
bool sleep_and_look(Futex& futex, std::uint32_t seen, detail::Deadline deadline,
                    detail::FunctionRef<void()> look);

/// Those who wait for a lock or a semaphore, in shared memory.
class Sleepers {
 public:
  /// Until `take` succeeds. False at the deadline, after a last `look`.
  bool await(detail::Deadline deadline, detail::FunctionRef<bool()> take,
             detail::FunctionRef<void()> look);

  /// It makes a system call only if someone may be asleep, and none is waking already.
  void wake_one() noexcept {
    if (any_ && any_.exchange(false)) futex_.advance(1);
  }

 private:
  Futex futex_;
  std::atomic<bool> any_;
};

}  // namespace baton::python::mp
