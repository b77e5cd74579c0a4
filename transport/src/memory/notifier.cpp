#include "transport/src/memory/notifier.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace baton::detail {

void Notifier::add(std::shared_ptr<Waker> waker) {
  if (wakers_ == nullptr) {
    auto made = std::make_unique<Wakers>();
    if (Wakers* none = nullptr; wakers_.compare_exchange_strong(none, made.get()))
      std::ignore = made.release();
  }
  auto& [mutex, all] = *wakers_;
  const std::scoped_lock lock(mutex);
  if (std::ranges::find(all, waker) == all.end()) all.push_back(std::move(waker));
  has_wakers_ = true;
}

void Notifier::wake_wakers() {
  auto& [mutex, all] = *wakers_;
  std::unique_lock lock(mutex);
  has_wakers_ = false;
  const auto woken = std::exchange(all, {});
  lock.unlock();
  for (const auto& waker : woken) waker->wake();
}

}  // namespace baton::detail
