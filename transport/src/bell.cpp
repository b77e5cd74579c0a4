#include "transport/src/bell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace baton::detail {

Bell::Mask Bell::caller_bit() noexcept {
  thread_local const Mask kBit = Mask{4} << (::gettid() % 30);
  return kBit;
}

Bell::Sleeper::Sleeper(Bell& bell, Mask bit) noexcept
    : bell_(bell), bit_(bit), rings_(bell.rings_.load()) {
  ++bell_.sleepers(bit_);
}

Bell::Sleeper::~Sleeper() { --bell_.sleepers(bit_); }

void Bell::Sleeper::sleep(Deadline deadline) const noexcept {
  const auto since_boot = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const timespec until{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
  ::syscall(SYS_futex, &bell_.rings_, FUTEX_WAIT_BITSET, rings_,
            deadline == kNever ? nullptr : &until, nullptr, bit_);
}

bool Bell::wake_any(Mask preferred) noexcept {
  const Mask mask = sleepers(preferred) != 0 ? preferred : ~(preferred | kBystanders);
  if (sleepers(mask) == 0) return false;
  wake_one(mask);
  return true;
}

void Bell::wake_one(Mask mask) noexcept { wake(mask, 1); }

void Bell::wake_all(Mask mask) noexcept { wake(mask, INT_MAX); }

void Bell::wake(Mask mask, int count) noexcept {
  if (mask == 0) return;
  ++rings_;
  ::syscall(SYS_futex, &rings_, FUTEX_WAKE_BITSET, count, nullptr, nullptr, mask);
}

}  // namespace baton::detail
