#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "baton/result.hpp"
#include "transport/src/memory/notifier.hpp"

namespace baton::detail {

class Mailbox;
struct Profile;

/// A node's mailboxes by number. One that has finished stays while any process has a ref to it, so
/// that a late monitor still learns why it ended.
class Registry {
 public:
  explicit Registry(NodeFutex& futex) : futex_(futex) {}

  [[nodiscard]] std::uint64_t next_number() noexcept { return ++last_number_; }

  /// `closed` after `close`.
  Result<void> add(const Profile& profile, std::shared_ptr<Mailbox> mailbox);
  [[nodiscard]] std::shared_ptr<Mailbox> find(std::uint64_t number);
  [[nodiscard]] std::vector<std::shared_ptr<Mailbox>> all();

  /// Called by each mailbox as it ends: the first before its monitors are told, the second after.
  void count_finished(const Profile& profile) noexcept;
  void count_announced();
  /// The caller keeps it alive.
  void remove(std::uint64_t number);

  [[nodiscard]] std::uint64_t actors() const noexcept { return actors_; }

  /// Admits no more, and gives those that are here.
  std::vector<std::shared_ptr<Mailbox>> close();
  /// Whether all but imported targets have finished, which `emptied()` announces.
  [[nodiscard]] bool is_empty() const noexcept { return unfinished_ == 0; }
  [[nodiscard]] Notifier& emptied() noexcept { return emptied_; }
  void clear();

 private:
  using Mailboxes = std::unordered_map<std::uint64_t, std::shared_ptr<Mailbox>>;

  NodeFutex& futex_;
  std::atomic<std::uint64_t> last_number_{15};  // Lower numbers are well known.
  std::atomic<std::uint64_t> actors_{0};
  std::atomic<std::uint64_t> unfinished_{0};
  Notifier emptied_;
  std::mutex mutex_;
  Mailboxes mailboxes_;
  bool closed_ = false;
};

}  // namespace baton::detail
