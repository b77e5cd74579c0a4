#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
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
  bool acquire(Timeout timeout) {
    const auto take = [&] { return take_from(0); };
    return take() || take_again() ||
           shared_.sleepers.await(deadline_after(timeout), take, [&] { check_poison(); });
  }

  /// The same, but it takes a poisoned lock too, and then sets `dead` to who had it.
  bool seize(Timeout timeout, std::optional<std::string>& dead) {
    ProcessMark holder = 0;
    const auto take = [&] {
      if (take_from(0)) return true;
      if (holder == 0) return false;
      auto name = name_of(holder).describe(holder);
      if (!take_from(std::exchange(holder, 0))) return false;
      dead = std::move(name);
      return true;
    };
    return take() || take_again() ||
           shared_.sleepers.await(deadline_after(timeout), take, [&] { holder = dead_holder(); });
  }

  /// Anyone may release a lock that is not recursive.
  void release() {
    if (const auto owed = forfeited_.find(PyThread_get_thread_ident()); owed != forfeited_.end()) {
      if (--owed->second == 0) forfeited_.erase(owed);
      return;
    }
    if (is_recursive_ && !is_mine()) {
      PyErr_SetString(PyExc_AssertionError,
                      "attempt to release recursive lock not owned by thread");
      throw nb::python_error();
    }
    if (is_recursive_ && --depth_ != 0) return;
    depth_ = 0;
    if (shared_.holder.exchange(0) == 0) {
      throw nb::value_error("semaphore or lock released too many times");
    }
    shared_.sleepers.wake_one();
  }

  /// This thread could not take the lock back after a wait, so its next releases are to do nothing.
  void forfeit(unsigned releases) { forfeited_[PyThread_get_thread_ident()] = releases; }

  void check_poison() const {
    const ProcessMark holder = dead_holder();
    if (holder == 0) return;
    const auto text = name_of(holder).describe(holder) +
                      " ended while it held the lock, so what that guards may be half changed: put "
                      "it right, and call the lock's clear_poison()";
    const nb::object type = nb::module_::import_("baton.multiprocessing").attr("PoisonedError");
    PyErr_SetObject(type.ptr(), to_str(text).ptr());
    throw nb::python_error();
  }

  [[nodiscard]] bool is_poisoned() const { return dead_holder() != 0; }
  /// Frees it, if it is poisoned. Of several callers, one gets true.
  bool clear_poison() {
    ProcessMark holder = dead_holder();
    if (holder == 0 || !shared_.holder.compare_exchange_strong(holder, 0)) return false;
    shared_.sleepers.wake_one();
    return true;
  }

  [[nodiscard]] bool is_held() const noexcept { return shared_.holder != 0; }
  [[nodiscard]] bool is_mine() const {
    return depth() != 0 && thread_ == PyThread_get_thread_ident();
  }
  /// How many times this process has it.
  [[nodiscard]] unsigned depth() const { return shared_.holder == own_mark() ? depth_ : 0; }

 private:
  bool take_again() {
    if (!is_recursive_ || !is_mine()) return false;
    ++depth_;
    return true;
  }

  bool take_from(ProcessMark holder) {
    const ProcessMark self = own_mark();
    if (shared_.holder != holder) return false;
    // Before, so that it is there from the first instant. After, as another may share the place.
    name_of(self).write_own();
    if (!shared_.holder.compare_exchange_strong(holder, self)) return false;
    name_of(self).write_own();
    depth_ = 1;
    thread_ = PyThread_get_thread_ident();
    if (!forfeited_.empty()) forfeited_.erase(thread_);
    return true;
  }

  [[nodiscard]] ProcessMark dead_holder() const {
    const ProcessMark holder = shared_.holder;
    // It may have released the lock, and then ended, since the word was read.
    return holder != 0 && has_ended(holder) && shared_.holder == holder ? holder : 0;
  }

  [[nodiscard]] SharedName& name_of(ProcessMark process) const {
    return shared_.names[static_cast<std::uint32_t>(process) % shared_.names.size()];
  }

  Shared& shared_;
  bool is_recursive_;
  unsigned depth_ = 0;
  unsigned long thread_ = 0;
  std::map<unsigned long, unsigned> forfeited_;  // By thread.
};

}  // namespace baton::python::mp
