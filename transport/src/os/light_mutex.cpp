#include "transport/src/os/light_mutex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "transport/src/os/processor.hpp"

namespace baton::detail {

[[gnu::noinline]] void LightMutex::await_turn() noexcept {
  constexpr int kSpins = 64;
  constexpr timespec kLongestSleep{.tv_sec = 0, .tv_nsec = 1'000'000};
  for (int spins = 0; spins < kSpins; ++spins) {
    relax();
    if (held_ == 0 && try_lock()) return;
  }
  ++sleepers_;
  while (!try_lock()) ::syscall(SYS_futex, &held_, FUTEX_WAIT_PRIVATE, 1, &kLongestSleep);
  --sleepers_;
}

[[gnu::noinline]] void LightMutex::wake_one(const void* futex) noexcept {
  ::syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace baton::detail
