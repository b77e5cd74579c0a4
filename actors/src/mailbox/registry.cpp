#include "actors/src/mailbox/registry.hpp"

#include "actors/src/mailbox/target.hpp"
#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

bool runs_here(const Profile& profile) { return profile.is_actor && !profile.is_imported(); }

}  // namespace

Result<void> Registry::add(const Profile& profile, std::shared_ptr<Mailbox> mailbox) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return shut_down();
  if (!profile.is_imported()) ++unfinished_;
  if (runs_here(profile)) ++actors_;
  mailboxes_.emplace(profile.id.number, std::move(mailbox));
  return {};
}

std::shared_ptr<Mailbox> Registry::find(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found = mailboxes_.find(number);
  return found == mailboxes_.end() ? nullptr : found->second;
}

void Registry::count_finished(const Profile& profile) noexcept {
  if (runs_here(profile)) --actors_;
}

void Registry::count_announced() {
  if (--unfinished_ == 0) emptied_.notify(futex_);
}

void Registry::remove(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  mailboxes_.erase(number);
}

std::vector<std::shared_ptr<Mailbox>> Registry::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Mailbox>> listed;
  listed.reserve(mailboxes_.size());
  for (const auto& [number, mailbox] : mailboxes_) listed.push_back(mailbox);
  return listed;
}

std::vector<std::shared_ptr<Mailbox>> Registry::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  return all();
}

void Registry::clear() {
  Mailboxes dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(mailboxes_);
}

}  // namespace baton::detail
