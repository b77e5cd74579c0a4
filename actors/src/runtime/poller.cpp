#include "actors/src/runtime/poller.hpp"

#include "actors/src/remote/connection.hpp"
#include "transport/src/memory/ring.hpp"

namespace baton::detail {

void Poller::add(std::shared_ptr<Connection> connection) {
  const std::scoped_lock lock(added_mutex_);
  added_.push_back(std::move(connection));
  any_added_ = true;
  any_ = true;
}

void Poller::admit_added() {
  if (!any_added_) return;
  const std::scoped_lock lock(added_mutex_);
  any_added_ = false;
  for (auto& connection : std::exchange(added_, {})) connections_.push_back(std::move(connection));
  poll_budget_.reset(connections_.size());
}

void Poller::try_poll() {
  if (!any_ || queueing_ != 0) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  polls_.store(polls() + 1, std::memory_order_relaxed);  // As in `polls`.
  admit_added();
  poll_budget_.poll(
      [&](std::size_t link, std::size_t most) { return connections_[link]->read_frames(most); },
      [&](std::size_t link) { return connections_[link]->has_frames(); },
      [] { return Clock::now(); });
}

bool Poller::drain(bool arm) {
  bool found = false;
  if (!any_) return found;
  exclusively([&] {
    for (const auto& connection : connections_) {
      if (arm) connection->arm();
      found |= connection->read_frames(Ring::kMaxFrames) != 0;
    }
    poll_budget_.reset(connections_.size());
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

void Poller::remove(const Connection& connection) {
  std::erase_if(connections_, [&](const auto& entry) { return entry.get() == &connection; });
  poll_budget_.reset(connections_.size());
}

}  // namespace baton::detail
