#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "actors/src/runtime/log.hpp"
#include "baton/detail/envelope.hpp"
#include "transport/src/memory/unsent_tells.hpp"

namespace baton::detail {

/// How a spawned process tells its parent of the messages that it loses.
class ParentLink {
 public:
  virtual ~ParentLink() = default;
  virtual void post_lost(std::string_view name, std::uint64_t count, std::string_view why) = 0;
  [[nodiscard]] virtual UnsentTells& unsent_tells() const noexcept = 0;
};

/// Logs and counts the tells and items that a node has accepted and will never handle. Any thread
/// may use it.
class LostMessages {
 public:
  using UnsentCount = std::shared_ptr<std::atomic<std::uint32_t>>;

  LostMessages(Log& log, Timers& timers) : log_(log), timers_(timers) {}

  /// For `count` messages to `name`, if there are any. It calls `on_log`, so hold no lock.
  void report(std::string_view name, std::uint64_t count, std::string_view why) noexcept {
    if (count == 0 || generation_.inherited()) return;
    count_ += count;
    if (const auto link = parent()) return link->post_lost(name, count, why);
    log_.write(LogLevel::warning,
               count == 1 ? fmt::format("1 message to \"{}\" was lost: {}", name, why)
                          : fmt::format("{} messages to \"{}\" were lost: {}", count, name, why));
  }

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

  /// Reports one tell within a few milliseconds, so that a burst makes one line. `credit` is held
  /// until then, so that the sender reports the tell if this process is killed first.
  void add(std::string_view name, std::string_view why, Credit credit = {}) {
    constexpr std::chrono::milliseconds kLongestBurst{20};
    if (generation_.inherited()) return;
    credit.give_back();
    std::unique_lock lock(mutex_);
    const bool is_first = bursts_.empty();
    auto burst = std::ranges::find_if(
        bursts_, [&](const Burst& each) { return each.name == name && each.why == why; });
    if (burst == bursts_.end())
      burst = bursts_.insert(burst, {std::string(name), std::string(why)});
    burst->credits.push_back(std::move(credit));
    const bool is_closed = closed_;
    lock.unlock();
    if (is_closed) return flush();
    if (is_first) timers_.after(kLongestBurst, [this] { flush(); });
  }

  /// Reports now what has been added.
  void flush() {
    std::unique_lock lock(mutex_);
    auto bursts = std::exchange(bursts_, {});
    lock.unlock();
    for (Burst& burst : bursts) {
      report(burst.name, burst.credits.size(), burst.why);
      burst.credits.clear();
    }
  }

  /// The same, and from now on each tell is reported at once. For a node whose timers stop.
  void close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    flush();
  }

  /// In a spawned process: its parent counts and logs its losses, for it may be about to exit.
  void set_parent(std::weak_ptr<ParentLink> parent) {
    const std::scoped_lock lock(mutex_);
    parent_ = std::move(parent);
  }

  /// Null in any other process.
  [[nodiscard]] std::shared_ptr<ParentLink> parent() {
    const std::scoped_lock lock(mutex_);
    return parent_.lock();
  }

  /// Where to count the tells to `name` that wait in an outbox, for the parent to report if this
  /// process dies. Null if there is no parent.
  [[nodiscard]] UnsentCount unsent_count(std::string_view name) {
    const auto link = parent();
    if (!link) return nullptr;
    const std::scoped_lock lock(mutex_);
    return {link, &link->unsent_tells().count_for(name)};
  }

 private:
  struct Burst {
    std::string name;
    std::string why;
    std::vector<Credit> credits;  // One for each tell.
  };

  Log& log_;
  Timers& timers_;
  Generation generation_;
  std::atomic<std::uint64_t> count_{0};
  std::mutex mutex_;
  std::vector<Burst> bursts_;
  std::weak_ptr<ParentLink> parent_;
  bool closed_ = false;
};

}  // namespace baton::detail
