#include "actors/src/runtime/lost_messages.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::detail {

void LostMessages::add(std::string_view name, std::string_view why, Credit credit) {
  constexpr std::chrono::milliseconds kLongestBurst{20};
  if (generation_.inherited()) return;
  credit.give_back();
  std::unique_lock lock(mutex_);
  const bool is_first = bursts_.empty();
  auto burst = std::ranges::find_if(
      bursts_, [&](const Burst& each) { return each.name == name && each.why == why; });
  if (burst == bursts_.end()) burst = bursts_.insert(burst, {std::string(name), std::string(why)});
  burst->credits.push_back(std::move(credit));
  const bool is_closed = closed_;
  lock.unlock();
  if (is_closed) return flush();
  if (is_first) timers_.after(kLongestBurst, [this] { flush(); });
}

void LostMessages::flush() {
  std::unique_lock lock(mutex_);
  auto bursts = std::exchange(bursts_, {});
  lock.unlock();
  for (Burst& burst : bursts) {
    report(burst.name, burst.credits.size(), burst.why);
    burst.credits.clear();
  }
}

void LostMessages::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  flush();
}

void LostMessages::set_parent(std::weak_ptr<ParentLink> parent) {
  const std::scoped_lock lock(mutex_);
  parent_ = std::move(parent);
}

std::shared_ptr<ParentLink> LostMessages::parent() {
  const std::scoped_lock lock(mutex_);
  return parent_.lock();
}

LostMessages::UnsentCount LostMessages::unsent_count(std::string_view name) {
  const auto link = parent();
  if (!link) return nullptr;
  const std::scoped_lock lock(mutex_);
  return {link, &link->unsent_tells().count_for(name)};
}

void LostMessages::report(std::string_view name, std::uint64_t count,
                          std::string_view why) noexcept {
  if (count == 0 || generation_.inherited()) return;
  count_ += count;
  if (const auto link = parent()) return link->post_lost(name, count, why);
  log_.write(LogLevel::warning,
             count == 1 ? fmt::format("1 message to \"{}\" was lost: {}", name, why)
                        : fmt::format("{} messages to \"{}\" were lost: {}", count, name, why));
}

}  // namespace baton::detail
