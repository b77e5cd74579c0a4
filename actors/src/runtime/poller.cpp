#include "actors/src/runtime/poller.hpp"

#include "transport/src/memory/ring.hpp"

namespace baton::detail {

void Poller::add(std::shared_ptr<Pollable> link) {
  const std::scoped_lock lock(added_mutex_);
  added_.push_back(std::move(link));
  any_added_ = true;
  any_ = true;
}

void Poller::admit_added() {
  if (!any_added_) return;
  const std::scoped_lock lock(added_mutex_);
  any_added_ = false;
  for (auto& link : std::exchange(added_, {})) links_.push_back(std::move(link));
  poll_budget_.reset(links_.size());
}

void Poller::try_poll() {
  if (!any_ || queueing_ != 0) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  polls_.store(polls() + 1, std::memory_order_relaxed);  // As in `polls`.
  admit_added();
  poll_budget_.poll(
      [&](std::size_t link, std::size_t most) { return links_[link]->read_frames(most); },
      [&](std::size_t link) { return links_[link]->has_frames(); }, [] { return Clock::now(); });
}

bool Poller::drain(bool arm) {
  bool found = false;
  if (!any_) return found;
  exclusively([&] {
    for (const auto& link : links_) {
      if (arm) link->arm();
      found |= link->read_frames(Ring::kMaxFrames) != 0;
    }
    poll_budget_.reset(links_.size());
  });
  return found;
}

void Poller::exclusively(FunctionRef<void()> read) {
  ++queueing_;
  const std::scoped_lock lock(mutex_);
  --queueing_;
  admit_added();
  read();
}

void Poller::remove(const Pollable& link) {
  std::erase_if(links_, [&](const auto& entry) { return entry.get() == &link; });
  poll_budget_.reset(links_.size());
}

}  // namespace baton::detail
