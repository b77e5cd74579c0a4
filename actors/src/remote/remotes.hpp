#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "actors/src/remote/child_process.hpp"
#include "actors/src/remote/peer_monitor.hpp"

namespace baton::detail {

class Connection;
class Link;
class Pools;
class Proxy;

/// The other nodes that this one deals with: the links to each, the proxies of its mailboxes, and
/// its process if this node started it. Two nodes that dial each other at once have two links, and
/// each sends on the first that it knew of.
///
/// A node is *lost* as a whole, in this order, which is what puts a `Down` after the last message:
/// its links are drained and sealed, its process is reaped, its accounts are settled, and then its
/// requests fail and its proxies end.
class Remotes {
 public:
  Remotes(Messaging& messaging, Pools& pools);

  [[nodiscard]] Runtime& runtime() const noexcept { return runtime_; }
  [[nodiscard]] Messaging& messaging() const noexcept { return messaging_; }
  [[nodiscard]] Pools& pools() const noexcept { return pools_; }
  [[nodiscard]] PeerMonitor& peer_monitor() noexcept { return peer_monitor_; }

  // remotes.cpp. Any thread may call these.

  /// Starts using `link`, whose peer is `child`'s node if that is given.
  Result<std::shared_ptr<Connection>> adopt(std::unique_ptr<Link> link,
                                            std::shared_ptr<ChildProcess> child = nullptr,
                                            std::string child_name = {});
  /// The link on which to send to `peer`, dialled if there is none.
  Result<std::shared_ptr<Connection>> connect(const std::shared_ptr<Peer>& peer);
  /// The one proxy of that mailbox of `host`'s.
  std::shared_ptr<Proxy> proxy(const std::shared_ptr<Peer>& host, Profile profile);
  void forget(ActorId id);

  /// Takes in the links that have come through the peer socket.
  void accept_links();
  /// Delivers all that any peer had sent before the call. Not while polling.
  void catch_up();

  /// The name of the actor that `node` was started for, if this node has a ref to it. Else empty.
  [[nodiscard]] std::string hosted_name(NodeId node);
  [[nodiscard]] std::vector<std::shared_ptr<Proxy>> all_proxies();
  /// Cuts off the stream of every sender that this node has, whose holder `what_happened`.
  void report_all_senders_lost(std::string_view what_happened);
  /// Null unless this node started a process for `actor`, and has not yet seen it end.
  [[nodiscard]] std::shared_ptr<ChildProcess> child_hosting(ActorId actor);
  /// False unless `actor` is the one for which this node started a process.
  bool kill_process_of(ActorId actor, Cause cause);
  /// The same, to order it to stop.
  void stop_process_of(ActorId actor);
  /// Has the service thread call `call` when `node`, which has a link, is lost, unless that is by
  /// this node's own shutdown.
  void on_lost(NodeId node, UniqueFunction<void()> call);

  /// Changes whenever a link that had no room may have some.
  [[nodiscard]] std::uint64_t room_epoch() const noexcept { return room_epoch_; }
  void await_room(const std::shared_ptr<Target>& proxy);
  void notify_room();

  void forget_orphans_later() { orphan_timer_.set(); }

  [[nodiscard]] bool has_open_asks();
  [[nodiscard]] std::uint64_t linked_count();

  // remotes_loss.cpp. Any thread may call these two.

  void on_down(ActorId actor, Reason reason);
  /// Loses `node` soon, for a fault that `why` describes.
  void cut(NodeId node, std::string why);

  // The service thread calls these, or whoever has stopped it.

  void on_link_event(std::uint64_t link, bool hung_up);
  void lose(NodeId node, std::string why);
  /// Tries again whatever has failed for now.
  void retry();
  void forget_orphans();
  /// Ends the links to this node's children, which leave as if it had died.
  void abandon_children();

  // For shutting down.

  struct Spawned {
    std::shared_ptr<Proxy> surveyor;
    std::string name;
    std::uint64_t number = 0;  ///< These three as in `NodeStatus`.
    std::uint64_t spawner = 0;
    bool is_leaving = false;
  };
  /// Each child process, with a proxy of its `surveyor` mailbox.
  [[nodiscard]] std::vector<Spawned> spawned(const Profile& surveyor);
  /// The targets elsewhere that have yet to finish with a message from this node.
  [[nodiscard]] std::vector<ActorId> unfinished();
  /// Those that have yet to answer one of its asks.
  [[nodiscard]] std::vector<ActorId> asked();

  /// Orders every spawned process to leave, and lets no more be adopted.
  void dismiss_children();
  void kill_children();
  /// Whether all have left, which `changed()` announces.
  [[nodiscard]] bool has_no_children();
  /// Whether one's actor has ended. Such a process is killed if it takes too long to exit.
  [[nodiscard]] bool has_leaving_children();
  [[nodiscard]] Notifier& changed() noexcept { return changed_; }
  /// Whether all that was posted has been sent.
  bool flush();
  [[nodiscard]] bool awaits_gpu();
  void close();

 private:
  using Connections = std::vector<std::shared_ptr<Connection>>;

  struct Remote {
    Connections connections;
    std::unordered_map<std::uint64_t, std::weak_ptr<Proxy>> proxies;
    std::shared_ptr<ChildProcess> child;
    std::shared_ptr<Peer> childs_peer;  // For what it leaves in its record.
    Spawned spawned;                    // With `child`, and without its proxy.
    UniqueFunction<void()> on_lost;
    std::optional<std::string> lost;  // Why, from the moment that it is being lost.

    [[nodiscard]] bool is_leaving() const;
  };

  /// For a child that is leaving.
  struct ExitWatch {
    Fd notice;
    ServiceThread::Watch watch;
    Timers::Key announcement;
    Timers::Key deadline;
    bool is_announced = false;
  };

  Result<std::shared_ptr<Connection>> add(std::unique_ptr<Link> link);
  [[nodiscard]] Connections all_connections();
  [[nodiscard]] Connections connections_to_children();
  [[nodiscard]] std::shared_ptr<Proxy> find_proxy(ActorId id);

  void deliver_downs();
  void continue_losing(NodeId node);
  /// False when some have to be drained again.
  bool end_connections(const Connections& connections);
  void await_exit(NodeId node, const std::shared_ptr<ChildProcess>& child);
  void announce_exit(NodeId node);
  void stop_awaiting_exit(NodeId node);
  [[nodiscard]] std::string describe_exit(NodeId node);
  void finish_losing(NodeId node, const Reason& reason);

  Messaging& messaging_;
  Runtime& runtime_;
  Pools& pools_;
  CoalescingTimer orphan_timer_;
  PeerMonitor peer_monitor_;
  // Held from the peer socket to the poller, so that `catch_up` misses no link that is in between.
  std::mutex admitting_;
  std::mutex mutex_;
  std::unordered_map<NodeId, Remote> nodes_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Connection>> by_link_;
  std::map<const Target*, std::weak_ptr<Target>> awaiting_room_;
  std::vector<std::pair<ActorId, Reason>> downs_;
  bool dismissed_ = false;
  bool closed_ = false;

  std::atomic<std::uint64_t> room_epoch_{1};

  std::atomic<bool> peer_socket_starved_{false};

  Notifier changed_;

  // The service thread's own.
  Connections unsealed_;

  std::unordered_map<NodeId, ExitWatch> exit_watches_;
};

}  // namespace baton::detail
