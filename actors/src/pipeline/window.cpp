#include "actors/src/pipeline/window.hpp"

#include <algorithm>

#include "actors/src/pipeline/member.hpp"

namespace baton::detail::pipeline {

Window::Window(const StageConfig& config, std::weak_ptr<Actor> producer)
    : number_(config.member),
      depth_(config.depth),
      producer_(std::move(producer)),
      route_(std::make_shared<Route>(config.route)),
      receipts_(config.consumers) {}

void Window::open() {
  std::unique_lock lock(mutex_);
  parked_ = true;
  wake_if_room(lock);
}

EndOfStream Window::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  return {.producer = number_, .length = next_};
}

void Window::clear() {
  const std::scoped_lock lock(mutex_);
  kept_.clear();
}

std::optional<Window::Place> Window::enter(std::shared_ptr<const Kept> kept) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return std::nullopt;
  if (kept) kept_.push_back(std::move(kept));
  const auto ticket = ticket_of(number_, next_++);
  parked_ = next_ - oldest_ >= depth_;
  return Place{.ticket = ticket, .route = route_, .has_room = !parked_};
}

void Window::acknowledge(Receipt receipt) {
  std::unique_lock lock(mutex_);
  if (receipt.first >= receipts_.size()) return;
  receipts_[receipt.first] = receipt.second;
  const auto oldest = std::ranges::min(receipts_);
  if (std::exchange(oldest_, oldest) == oldest) return;
  attempts_ = 0;
  while (kept_.size() > next_ - oldest_) kept_.pop_front();
  wake_if_room(lock);
}

void Window::wake_if_room(std::unique_lock<LightMutex>& lock) {
  if (!parked_ || next_ - oldest_ >= depth_) return;
  parked_ = false;
  lock.unlock();
  if (const auto producer = producer_.lock()) resume(*producer);
}

std::shared_ptr<const Route> Window::route() {
  const std::scoped_lock lock(mutex_);
  return route_;
}

void Window::reroute(Route route) {
  const std::scoped_lock lock(mutex_);
  route_ = std::make_shared<Route>(std::move(route));
}

Window::Backlog Window::backlog() {
  const std::scoped_lock lock(mutex_);
  if (!kept_.empty()) ++attempts_;
  return {.first = ticket_of(number_, next_ - kept_.size()),
          .items = {kept_.begin(), kept_.end()},
          .route = route_,
          .attempts = attempts_};
}

}  // namespace baton::detail::pipeline
