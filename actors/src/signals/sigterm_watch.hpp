#pragma once

#include <memory>

#include "actors/src/remote/remotes.hpp"
#include "baton/down.hpp"

namespace baton::detail {

class Actor;
class Peer;

/// What SIGTERM does to a spawned process that has no action of its own for it.
///
/// The rest of the tree has probably had the signal too, and needs the actor to finish its own
/// requests. So the actor goes on until its parent ends it, all that have had the signal have been
/// idle for `kIdle`, or the node's `stop_timeout` has passed. Then it is drained. A second SIGTERM
/// has the default action.
///
/// The time of the latest work spreads through the headers of the pools, which outlast a parent
/// that dies: each watch raises its own and its parent's to the latest that it can see.
class SigtermWatch : public std::enable_shared_from_this<SigtermWatch> {
 public:
  static constexpr std::chrono::seconds kIdle{2};

  /// Whether the signal has come to this process, or to its parent, which may be null.
  static bool has_come(const Peer* parent);

  SigtermWatch(Remotes& remotes, std::shared_ptr<Peer> parent)
      : remotes_(remotes), runtime_(remotes.runtime()), parent_(std::move(parent)) {}

  /// Once, on the main thread. Without a descriptor to spare, it leaves the default action.
  void start();

  /// On the service thread, once the parent is lost. True if SIGTERM has come, here or to the
  /// parent: the actor then finishes its mailbox, and this ends the process if that gets stuck.
  bool adopt_orphan();

  /// Only once the service thread has stopped.
  [[nodiscard]] std::shared_ptr<Peer> parent() const { return parent_; }

 private:
  void begin();
  void look();
  [[nodiscard]] bool has_work(Actor& actor);
  /// Brings `worked_at_` and the headers up to date with each other.
  void share_time_of_work(Deadline now);

  Remotes& remotes_;
  Runtime& runtime_;
  ServiceThread::Watch watch_;

  // The service thread's.
  std::shared_ptr<Peer> parent_;  // Null once it has been lost with no SIGTERM.
  Deadline began_ = kNever;
  Deadline worked_at_;
  Deadline took_mail_at_;
  std::uint64_t taken_ = 0;
  bool is_orphan_ = false;
  bool is_draining_ = false;
};

}  // namespace baton::detail
