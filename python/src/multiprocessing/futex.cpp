#include "python/src/multiprocessing/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

namespace baton::python::mp {

Futex::Woke Futex::sleep(std::uint32_t seen, detail::Deadline deadline) noexcept {
  const auto since_boot = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const timespec until{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
  if (::syscall(SYS_futex, &word_, FUTEX_WAIT_BITSET, seen,
                deadline == detail::kNever ? nullptr : &until, nullptr,
                FUTEX_BITSET_MATCH_ANY) == 0) {
    return Woke::changed;
  }
  if (errno == ETIMEDOUT) return Woke::timed_out;
  return errno == EINTR ? Woke::by_signal : Woke::changed;
}

void Futex::advance(int sleepers) noexcept { change_and_wake(FUTEX_OP_ADD, sleepers); }

void Futex::notify(int sleepers) noexcept {
  const long woken = sleepers == kAll ? 0 : ::syscall(SYS_futex, &word_, FUTEX_WAKE, sleepers);
  if (woken < sleepers) advance(sleepers - static_cast<int>(woken));
}

void Futex::make_odd() noexcept { change_and_wake(FUTEX_OP_OR, kAll); }

void Futex::change_and_wake(int operation, int sleepers) noexcept {
  // It changes the second word, and wakes on the first, and on the second too if a comparison says
  // so. That one would wake a sleeper too many, so it asks for a value that is seldom there.
  constexpr int kSeldom = 0x800;
  ::syscall(SYS_futex, &word_, FUTEX_WAKE_OP, sleepers, 0L, &word_,
            FUTEX_OP(operation, 1, FUTEX_OP_CMP_EQ, kSeldom));
}

}  // namespace baton::python::mp
