#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "python/src/multiprocessing/locks/process_mark.hpp"
#include "python/src/multiprocessing/locks/sleepers.hpp"

namespace baton::python::mp {

/// One process's view of a lock in shared memory. The lock is *poisoned* while the process that it
/// names as its holder has ended, so a death has nothing to record. All of it needs the GIL.
class Mutex {
 public:
  /// All zeros at first.
  struct Shared {
    std::atomic<ProcessMark> holder;
    Sleepers sleepers;
    std::array<SharedName, 15> names;
  };

  Mutex(Shared& shared, bool is_recursive) : shared_(shared), is_recursive_(is_recursive) {}

  /// False if time runs out. Raises `PoisonedError`.
  bool acquire(Timeout timeout);
  /// The same, but it takes a poisoned lock too, and then sets `dead` to who had it.
  bool seize(Timeout timeout, std::optional<std::string>& dead);
  /// Anyone may release a lock that is not recursive.
  void release();
  /// This thread could not take the lock back after a wait, so its next releases are to do nothing.
  void forfeit(unsigned releases);

  void check_poison() const;
  [[nodiscard]] bool is_poisoned() const { return dead_holder() != 0; }
  /// Frees it, if it is poisoned. Of several callers, one gets true.
  bool clear_poison();

  [[nodiscard]] bool is_held() const noexcept { return shared_.holder != 0; }
  [[nodiscard]] bool is_mine() const;
  /// How many times this process has it.
  [[nodiscard]] unsigned depth() const { return shared_.holder == own_mark() ? depth_ : 0; }

 private:
  bool take_again();
  bool take_from(ProcessMark holder);
  [[nodiscard]] ProcessMark dead_holder() const;
  [[nodiscard]] SharedName& name_of(ProcessMark process) const;

  Shared& shared_;
  bool is_recursive_;
  unsigned depth_ = 0;
  unsigned long thread_ = 0;
  std::map<unsigned long, unsigned> forfeited_;  // By thread.
};

}  // namespace baton::python::mp
