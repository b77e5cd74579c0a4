#include "python/src/multiprocessing/locks/mutex.hpp"

#include "python/src/errors.hpp"
#include "python/src/gil.hpp"

namespace baton::python::mp {

bool Mutex::acquire(Timeout timeout) {
  const auto take = [&] { return take_from(0); };
  return take() || take_again() ||
         shared_.sleepers.await(deadline_after(timeout), take, [&] { check_poison(); });
}

bool Mutex::seize(Timeout timeout, std::optional<std::string>& dead) {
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

bool Mutex::take_again() {
  if (!is_recursive_ || !is_mine()) return false;
  ++depth_;
  return true;
}

bool Mutex::take_from(ProcessMark holder) {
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

void Mutex::release() {
  if (const auto owed = forfeited_.find(PyThread_get_thread_ident()); owed != forfeited_.end()) {
    if (--owed->second == 0) forfeited_.erase(owed);
    return;
  }
  if (is_recursive_ && !is_mine()) {
    PyErr_SetString(PyExc_AssertionError, "attempt to release recursive lock not owned by thread");
    throw nb::python_error();
  }
  if (is_recursive_ && --depth_ != 0) return;
  depth_ = 0;
  if (shared_.holder.exchange(0) == 0) {
    throw nb::value_error("semaphore or lock released too many times");
  }
  shared_.sleepers.wake_one();
}

void Mutex::forfeit(unsigned releases) { forfeited_[PyThread_get_thread_ident()] = releases; }

void Mutex::check_poison() const {
  const ProcessMark holder = dead_holder();
  if (holder == 0) return;
  const auto text = name_of(holder).describe(holder) +
                    " ended while it held the lock, so what that guards may be half changed: put "
                    "it right, and call the lock's clear_poison()";
  const nb::object type = nb::module_::import_("baton.multiprocessing").attr("PoisonedError");
  PyErr_SetObject(type.ptr(), to_str(text).ptr());
  throw nb::python_error();
}

bool Mutex::clear_poison() {
  ProcessMark holder = dead_holder();
  if (holder == 0 || !shared_.holder.compare_exchange_strong(holder, 0)) return false;
  shared_.sleepers.wake_one();
  return true;
}

bool Mutex::is_mine() const { return depth() != 0 && thread_ == PyThread_get_thread_ident(); }

ProcessMark Mutex::dead_holder() const {
  const ProcessMark holder = shared_.holder;
  // It may have released the lock, and then ended, since the word was read.
  return holder != 0 && has_ended(holder) && shared_.holder == holder ? holder : 0;
}

SharedName& Mutex::name_of(ProcessMark process) const {
  return shared_.names[static_cast<std::uint32_t>(process) % shared_.names.size()];
}

}  // namespace baton::python::mp
