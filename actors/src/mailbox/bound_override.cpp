#include "actors/src/mailbox/bound_override.hpp"

#include <algorithm>

namespace baton::detail {

void BoundOverride::admit(SenderTag sender) {
  // Those that have ended are not known, so all are forgotten. A probe finds the others again.
  constexpr std::size_t kMostSenders = 16'384;
  const std::scoped_lock lock(mutex_);
  if (senders_.size() == kMostSenders) senders_.clear();
  const auto place = std::ranges::lower_bound(senders_, sender);
  if (place == senders_.end() || *place != sender) senders_.insert(place, sender);
  has_new_senders_ = true;
}

bool BoundOverride::admits(SenderTag sender) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::binary_search(senders_, sender);
}

bool BoundOverride::is_out_of_slack() {
  const std::scoped_lock lock(mutex_);
  return is_out_of_slack_;
}

std::size_t BoundOverride::add_slack() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_out_of_slack_, false)) slack_ *= 2;
  return slack_;
}

std::uint32_t BoundOverride::lift(Target& target) {
  constexpr std::chrono::seconds kLiftLasts{1};
  const std::uint32_t capacity = target.profile().capacity;
  const auto bound = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      2 * std::uint64_t{target.backlog()},
      std::min<std::uint64_t>(capacity + kLeastSlack, SpawnOptions::kMaxMailbox),
      SpawnOptions::kMaxMailbox));
  const auto now = target.runtime().timers().now();
  const std::scoped_lock lock(mutex_);
  if (now >= lifted_until_) {
    lifted_.clear();
    extra_room_ = 0;
  }
  if (std::ranges::count(lifted_, target.profile().id) == 0) lifted_.push_back(target.profile().id);
  extra_room_ = std::max(extra_room_, bound - capacity);
  lifted_until_ = now + kLiftLasts;
  has_lift_ = true;
  return bound;
}

void BoundOverride::add_overdraft(Target& target) {
  const std::scoped_lock lock(mutex_);
  overdrafts_.insert(target.weak_from_this());
  has_overdraft_ = true;
}

void BoundOverride::forgive_overdraft(Target& target) {
  const std::scoped_lock lock(mutex_);
  overdrafts_.erase(target.weak_from_this());
}

bool BoundOverride::is_overdrawn(const std::shared_ptr<Waker>& waker) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (overdrafts_.empty()) {
      has_overdraft_ = false;
      break;
    }
    const auto target = overdrafts_.begin()->lock();
    if (!target) overdrafts_.erase(overdrafts_.begin());
    lock.unlock();
    if (!target) continue;
    target->on_room(waker);
    if (!target->is_closed() && target->backlog() > target->profile().capacity) {
      overdraft_wait_.begin(Wait::Kind::room, *target, Blocks::overdraft);
      return true;
    }
    forgive_overdraft(*target);
  }
  overdraft_wait_.end();
  return false;
}

BoundOverride::Admitted BoundOverride::admitted(std::size_t outbox_size) {
  const std::scoped_lock lock(mutex_);
  if (senders_.empty()) return {};
  if (!first_size_) first_size_ = outbox_size;
  is_out_of_slack_ = outbox_size >= *first_size_ + slack_;
  if (is_out_of_slack_) return {};
  if (has_new_senders_) senders_in_use_ = senders_;
  return {&senders_in_use_, std::exchange(has_new_senders_, false)};
}

void BoundOverride::on_outbox_drained() {
  const std::scoped_lock lock(mutex_);
  first_size_.reset();
  slack_ = kLeastSlack;
  is_out_of_slack_ = false;
}

std::uint32_t BoundOverride::extra_room(const Target& target) {
  if (!has_lift_) return 0;
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(lifted_, target.profile().id) == 0) return 0;
  if (target.runtime().timers().now() < lifted_until_) return extra_room_;
  has_lift_ = false;
  return 0;
}

}  // namespace baton::detail
