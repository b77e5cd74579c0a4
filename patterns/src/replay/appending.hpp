#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "baton/episode_writer.hpp"
#include "patterns/src/replay/call.hpp"

namespace baton::detail::replay {

/// Where a writer is in the episode of each of its environments.
class Cursors {
 public:
  /// `steps` says how far each episode has come. None is joined to what was written before.
  static Result<std::shared_ptr<Cursors>> create(std::span<const std::uint64_t> steps,
                                                 bool is_vector);

  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  Result<void> abandon(std::span<const std::uint64_t> environments);

 private:
  friend class Appending;

  struct Environment {
    Cursor cursor;
    bool was_to_end = false;   // By a call that failed.
    bool was_to_step = false;  // By one that gave up.
  };

  /// Until `is_busy_` is cleared, no other call may use it.
  Result<void> claim(std::span<const std::uint64_t> environments);
  /// Leaves the episodes, as a dead writer would, and goes on in the middle of new ones.
  void cut();
  void start_episode(Environment& environment);

  std::vector<Environment> environments_;
  bool is_vector_ = false;
  std::uint64_t next_episode_ = 0;
  pid_t process_ = 0;
  std::atomic<bool> is_busy_ = false;
  std::optional<std::uint64_t> unsent_;  // The fingerprint of the steps of a call that gave up.
};

/// One call of a writer. From `send` on it has the members of a `ReplayTurns`, and gives a key.
class Appending {
 public:
  /// `stepping` are the environments that get steps. The `last` of `ends` is not yet read.
  static Result<Appending> begin(std::shared_ptr<Cursors> cursors,
                                 std::vector<std::uint64_t> stepping,
                                 std::span<const EpisodeEnd> ends);

  /// `records` is a list: the steps or none, and then the last observation for each of the ends.
  Result<void> send(const ReplayCall& call, Value records, bool is_stacked,
                    std::vector<double> priorities);

  Result<std::optional<std::uint64_t>> advance();
  Result<std::uint64_t> finish();
  void abandon();
  [[nodiscard]] std::shared_ptr<ReplySlot> awaited() { return turns_->awaited(); }

 private:
  struct Release {
    std::shared_ptr<Cursors> owner;
    void operator()(Cursors* cursors) const { cursors->is_busy_ = false; }
  };

  explicit Appending(std::shared_ptr<Cursors> claimed)
      : cursors_{claimed.get(), Release{std::move(claimed)}} {}

  std::uint64_t commit(const ReplayTable::Appended& appended);

  std::unique_ptr<Cursors, Release> cursors_;  // Null once the call is over.
  std::vector<std::uint64_t> environments_;    // By the request's cursors.
  EpisodeMoves moves_;
  std::optional<ReplayTurns<ReplayTable::Appended>> turns_;
};

}  // namespace baton::detail::replay
