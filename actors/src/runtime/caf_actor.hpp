#pragma once

#include <cstdint>
#include <memory>

#include "baton/detail/unique_function.hpp"

// Baton's footing in CAF. Only CAF actor.cpp and scheduler.cpp include it, for it compiles slowly.

// NOLINTBEGIN(readability-identifier-naming)
namespace caf {
class actor_control_block;
class actor_system;
class actor_system_config;
}  // namespace caf
// NOLINTEND(readability-identifier-naming)

namespace baton::detail {

class Scheduler;

/// A CAF actor system whose coordinator is `scheduler`. It starts no thread of its own.
class ActorSystem {
 public:
  explicit ActorSystem(Scheduler& scheduler);
  ActorSystem(const ActorSystem&) = delete;
  ActorSystem& operator=(const ActorSystem&) = delete;
  ~ActorSystem();

  [[nodiscard]] caf::actor_system& get() const noexcept { return *system_; }

 private:
  std::unique_ptr<caf::actor_system_config> config_;
  std::unique_ptr<caf::actor_system> system_;
};

/// What a CAF actor does each time that it is resumed.
class Job {
 public:
  enum class Status : std::uint8_t { idle, again, done };

  virtual ~Job() = default;
  virtual Status run(std::size_t budget) = 0;
};

/// One CAF actor: a local one, which CAF can schedule and which can monitor, or the proxy of
/// something in another process. Either can be monitored. All members are thread-safe.
class CafActor {
 public:
  enum class Kind : std::uint8_t { local, proxy };
  using MonitorId = std::uint64_t;

  CafActor(const ActorSystem& system, Kind kind);
  CafActor(const CafActor&) = delete;
  CafActor& operator=(const CafActor&) = delete;
  ~CafActor();

  /// Keeps `job` until it is done. Call it once, before `schedule`.
  void set_job(std::shared_ptr<Job> job);
  /// Has the job run. Call it again only after the job has said that it is idle.
  void schedule();
  /// In place of `schedule`: runs the job on the calling worker. True if it has more to do.
  bool run_job(std::size_t budget);

  /// Calls `on_down` once, on the thread that ends `other`, or at once if it has ended.
  MonitorId monitor(CafActor& other, UniqueFunction<void()> on_down);
  void demonitor(const CafActor& other, MonitorId id);

  /// Notifies its monitors, and drops its own.
  void end(bool normally);

 private:
  caf::actor_control_block* actor_;
  Kind kind_;
};

}  // namespace baton::detail
