#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "baton/detail/envelope.hpp"

namespace baton::detail {

class Connection;
class Core;

/// Joins tells that are lost one at a time into one `Core::report_lost`, so that a burst makes one
/// line of the log. Any thread may use it.
class LostMessages {
 public:
  using UnsentCount = std::shared_ptr<std::atomic<std::uint32_t>>;

  explicit LostMessages(Core& core) : core_(core) {}

  /// Reports one tell within a few milliseconds. `credit` is held until then, so that the sender
  /// reports the tell if this process is killed first.
  void add(std::string_view name, std::string_view why, Credit credit = {});
  /// Reports now what has been added.
  void flush();
  /// The same, and from now on each tell is reported at once. For a node whose timers stop.
  void close();

  /// In a spawned process: its parent counts and logs its losses, for it may be about to exit.
  void set_parent(std::weak_ptr<Connection> parent);
  /// Null in any other process.
  [[nodiscard]] std::shared_ptr<Connection> parent();
  /// Where to count the tells to `name` that wait in an outbox, for the parent to report if this
  /// process dies. Null if there is no parent.
  [[nodiscard]] UnsentCount unsent_count(std::string_view name);

 private:
  struct Burst {
    std::string name;
    std::string why;
    std::vector<Credit> credits;  // One for each tell.
  };

  Core& core_;
  std::mutex mutex_;
  std::vector<Burst> bursts_;
  std::weak_ptr<Connection> parent_;
  bool closed_ = false;
};

}  // namespace baton::detail
