#include "actors/src/mailbox/registry.hpp"

#include "actors/src/mailbox/mailbox.hpp"

#include "transport/src/os/shut_down.hpp"

namespace baton::detail {
namespace {

bool runs_here(const Mailbox& mailbox) {
  return mailbox.profile().is_actor && !mailbox.profile().is_imported();
}

}  // namespace

Result<void> Registry::add(std::shared_ptr<Mailbox> mailbox) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return shut_down();
  if (!mailbox->profile().is_imported()) ++unfinished_;
  if (runs_here(*mailbox)) ++actors_;
  const auto number = mailbox->profile().id.number;
  mailboxes_.emplace(number, std::move(mailbox));
  return {};
}

std::shared_ptr<Mailbox> Registry::find(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found = mailboxes_.find(number);
  return found == mailboxes_.end() ? nullptr : found->second;
}

void Registry::finished(Mailbox& mailbox) {
  if (runs_here(mailbox)) --actors_;
  forget_if_unreachable(mailbox);
}

void Registry::announced() {
  if (--unfinished_ == 0) emptied_.notify(futex_);
}

void Registry::token_released(std::uint64_t number) {
  const auto mailbox = find(number);
  if (!mailbox) return;
  mailbox->token_released();
  forget_if_unreachable(*mailbox);
}

void Registry::forget_if_unreachable(Mailbox& mailbox) {
  if (!mailbox.reason() || mailbox.is_reachable()) return;
  const std::scoped_lock lock(mutex_);
  mailboxes_.erase(mailbox.profile().id.number);  // The caller keeps it alive.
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
