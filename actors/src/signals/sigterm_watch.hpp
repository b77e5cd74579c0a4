#pragma once

#include <memory>

#include "actors/src/service.hpp"
#include "baton/down.hpp"

namespace baton::detail {

class Actor;

/// What SIGTERM does to a spawned process that has no action of its own for it.
///
/// The parent has probably had the signal too, and needs the actor to finish its own requests. So
/// the actor goes on until its parent ends it, it has been idle for `kIdle`, or the node's
/// `stop_timeout` has passed. Then it is drained. A second SIGTERM has the default action.
class SigtermWatch : public std::enable_shared_from_this<SigtermWatch> {
 public:
  static constexpr std::chrono::seconds kIdle{2};

  /// Whether an actor ended like that, which is no failure of its own.
  static bool has_drained(const Reason& reason);

  explicit SigtermWatch(Core& core) : core_(core) {}

  /// Once, on the main thread. Without a descriptor to spare, it leaves the default action.
  void start();

  /// On the service thread, once the parent is lost. True if SIGTERM has come, here or to the
  /// parent: the actor then finishes its mailbox, and this ends the process if that gets stuck.
  bool adopt_orphan(bool has_parent_had_it);

 private:
  void begin();
  void look();
  [[nodiscard]] bool has_work(Actor& actor);

  Core& core_;
  Service::Watch watch_;

  // The service thread's.
  Deadline began_ = kNever;
  Deadline worked_at_;
  Deadline took_mail_at_;
  std::uint64_t taken_ = 0;
  bool is_orphan_ = false;
  bool is_draining_ = false;
};

}  // namespace baton::detail
