#pragma once

#include <array>

#include "python/src/multiprocessing/locks/process_table.hpp"
#include "python/src/multiprocessing/locks/sleepers.hpp"

namespace baton::python::mp {

/// One process's view of a semaphore in shared memory. Anyone may release it, so no death poisons
/// it. A wait is logged if processes that have ended took more than has been given back.
class Semaphore {
 public:
  /// All zeros at first.
  struct Shared {
    std::atomic<std::int64_t> added;  ///< To the first value.
    Sleepers sleepers;
    std::array<ProcessTable::Entry, 64>
        takers;  ///< What each has taken, less what it has released.
  };

  Semaphore(Shared& shared, std::int64_t first, std::int64_t most)
      : shared_(shared), takers_(shared.takers), first_(first), most_(most) {}

  bool acquire(Timeout timeout);
  void release();
  [[nodiscard]] std::int64_t value() const noexcept { return first_ + shared_.added; }
  [[nodiscard]] std::int64_t most() const noexcept { return most_; }

 private:
  bool take();
  void report_dead_takers();

  Shared& shared_;
  ProcessTable takers_;
  std::int64_t first_;
  std::int64_t most_;
  std::int64_t reported_ = 0;
  detail::Deadline next_report_ = detail::kNever;  // Never, while the last try has succeeded.
};

}  // namespace baton::python::mp
