#pragma once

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
  void report(std::string_view name, std::uint64_t count, std::string_view why) noexcept;
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

  /// Reports one tell within a few milliseconds, so that a burst makes one line. `credit` is held
  /// until then, so that the sender reports the tell if this process is killed first.
  void add(std::string_view name, std::string_view why, Credit credit = {});
  /// Reports now what has been added.
  void flush();
  /// The same, and from now on each tell is reported at once. For a node whose timers stop.
  void close();

  /// In a spawned process: its parent counts and logs its losses, for it may be about to exit.
  void set_parent(std::weak_ptr<ParentLink> parent);
  /// Null in any other process.
  [[nodiscard]] std::shared_ptr<ParentLink> parent();
  /// Where to count the tells to `name` that wait in an outbox, for the parent to report if this
  /// process dies. Null if there is no parent.
  [[nodiscard]] UnsentCount unsent_count(std::string_view name);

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
