#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actors/src/supervision/restart_budget.hpp"
#include "actors/src/supervision/supervised_ref.hpp"
#include "actors/src/supervision/supervised_spawn.hpp"
#include "baton/supervisor.hpp"

namespace baton::detail {

/// One child, as its supervisor knows it. Only one thread uses it at a time.
class ChildState {
 public:
  /// When a wait for an incarnation to stop is logged: later than a process takes to exit.
  static constexpr std::chrono::seconds kNotice{10};

  /// Starts the first incarnation.
  static Result<ChildState> start(Messaging& messaging, Restart restart, Launch launch);

  /// The ref that users have.
  [[nodiscard]] const AnyRef& ref() const noexcept { return ref_; }
  [[nodiscard]] const std::shared_ptr<SupervisedRef>& supervised_ref() const noexcept {
    return supervised_ref_;
  }
  /// Empty while the child is down.
  [[nodiscard]] const std::optional<AnyRef>& incarnation() const noexcept { return incarnation_; }
  /// Why the last incarnation ended, under the id of `ref`.
  [[nodiscard]] Down last_down() const { return {ref_.id(), ref_.name(), last_reason_}; }
  [[nodiscard]] Restart restart() const noexcept { return restart_; }
  /// For good.
  [[nodiscard]] bool has_ended() const { return supervised_ref_->reason().has_value(); }

  /// For a pool's member.
  RestartBudget& own_budget(const SupervisorOptions& options) {
    return budget_ ? *budget_ : budget_.emplace(options.max_restarts, options.restart_period);
  }
  /// The pause that one more restart deserves.
  Timeout next_backoff(const SupervisorOptions& options);
  void restart_at(Deadline time) noexcept { due_ = time; }
  [[nodiscard]] bool is_due(Deadline now) const { return due_ && *due_ <= now && !has_ended(); }
  /// Starts another incarnation, which is stopped again if the child has been dismissed meanwhile.
  Result<void> relaunch();

  /// For a graceful restart: stops the incarnation, if there is one. `done` is answered when the
  /// next one runs.
  void replace(Promise<void> done);
  /// Whether that is still to come. Then the child is started again, however it has ended.
  [[nodiscard]] bool is_being_replaced() const noexcept { return !awaiting_.empty(); }
  /// Tells those who have asked for it how it went.
  void conclude_replacement(const Result<void>& outcome);

  /// Stops the incarnation. If another will follow, the senders that it still has are lost.
  void stop_for_restart();
  /// Has mail wait for the next incarnation.
  void pause() { supervised_ref_->pause(); }
  /// Waits for an incarnation that has been told to end, kills it after `patience`, and calls
  /// `note_end`. False, with none of that done, if the waiting thread's own actor has been killed.
  bool await_end(Timeout patience);
  void announce_wait() const;
  void note_end(Reason reason);
  /// In its place, for an incarnation that has been killed and does not end.
  void give_up_as_stuck();

  [[nodiscard]] bool has_mail() const { return supervised_ref_->is_awaited_by_mail(); }
  void order_by(std::uint64_t supervisor) noexcept { supervised_ref_->order_by(supervisor); }

  void set_unsaved_notice(UnsavedNotice notice) { unsaved_ = std::move(notice); }
  [[nodiscard]] bool saves_as_it_stops() const noexcept { return static_cast<bool>(unsaved_); }
  /// Call it once the last incarnation has ended.
  void log_unsaved();

  /// Ends `ref`, and leaves the incarnation alone.
  void close(Reason reason);

 private:
  ChildState(SupervisedSpawn spawn, Restart restart, Launch launch);

  void attach(const StrongRefPtr& incarnation);

  std::shared_ptr<SupervisedRef> supervised_ref_;
  AnyRef ref_;
  Restart restart_;
  Launch launch_;
  UnsavedNotice unsaved_;
  SupervisedSpawn spawn_;
  std::vector<Promise<void>> awaiting_;

  std::optional<AnyRef> incarnation_;
  Deadline started_;
  std::chrono::nanoseconds lifetime_{};  // Of the last incarnation.
  Reason last_reason_;
  std::chrono::nanoseconds backoff_{};
  std::optional<Deadline> due_;
  std::optional<RestartBudget> budget_;
};

/// Children that have been spawned, on any thread, and that the supervisor has yet to take over.
/// They do not go through its mailbox, which an order to stop would overtake.
class NewChildren {
 public:
  /// False, with `child` untouched, after `close`.
  bool add(ChildState& child);
  std::vector<ChildState> take();
  void close();

 private:
  std::mutex mutex_;
  std::vector<ChildState> children_;
  bool closed_ = false;
};

}  // namespace baton::detail
