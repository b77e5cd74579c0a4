#include "transport/src/memory/node_futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace baton::detail {

NodeFutex::Mask NodeFutex::caller_bit() noexcept {
  thread_local const Mask kBit = Mask{4} << (::gettid() % 30);
  return kBit;
}

NodeFutex::Sleeper::Sleeper(NodeFutex& futex, Mask bit) noexcept
    : futex_(futex), bit_(bit), wakes_(futex.wakes_.load()) {
  ++futex_.sleepers(bit_);
}

NodeFutex::Sleeper::~Sleeper() { --futex_.sleepers(bit_); }

void NodeFutex::Sleeper::sleep(Deadline deadline) const noexcept {
  const auto since_boot = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const timespec until{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
  ::syscall(SYS_futex, &futex_.wakes_, FUTEX_WAIT_BITSET, wakes_,
            deadline == kNever ? nullptr : &until, nullptr, bit_);
}

bool NodeFutex::wake_any(Mask preferred) noexcept {
  const Mask mask = sleepers(preferred) != 0 ? preferred : ~(preferred | kBystanders);
  if (sleepers(mask) == 0) return false;
  wake_one(mask);
  return true;
}

void NodeFutex::wake_one(Mask mask) noexcept { wake(mask, 1); }

void NodeFutex::wake_all(Mask mask) noexcept { wake(mask, INT_MAX); }

void NodeFutex::wake(Mask mask, int count) noexcept {
  if (mask == 0) return;
  ++wakes_;
  ::syscall(SYS_futex, &wakes_, FUTEX_WAKE_BITSET, count, nullptr, nullptr, mask);
}

}  // namespace baton::detail
