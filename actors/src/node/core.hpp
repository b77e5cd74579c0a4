#pragma once

#include "actors/src/hangs/hangs.hpp"
#include "actors/src/hangs/stalls.hpp"
#include "actors/src/inspection/inspect_server.hpp"
#include "actors/src/inspection/observe.hpp"
#include "actors/src/mailbox/receiver_holders.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/wind_down/surveyor.hpp"
#include "baton/node.hpp"

namespace baton::detail {

/// The parts of one node, put together: it makes them, hands the service thread's events to them,
/// and ends them in order. The entry points of the public API pass on the parts that they need.
class Core final : private ServiceThread::Handler, private MessagingHooks, public Runtime {
 public:
  static Result<std::shared_ptr<Core>> start(NodeOptions options, Mode mode = Mode::threaded);

  Core(NodeOptions options, std::shared_ptr<Transport> transport, Mode mode);

  /// As `Node::shutdown`: ends its threads and links, and breaks every cycle through it.
  /// `on_survey` is called again and again while its actors wind down.
  void shutdown(UniqueFunction<void()> on_survey = nullptr);
  /// Whether a shutdown has done all but wait for handlers that do not return.
  [[nodiscard]] bool is_stuck() const noexcept { return is_stuck_; }
  [[nodiscard]] Stats stats();

  [[nodiscard]] std::shared_ptr<Core> share() { return {shared_from_this(), this}; }
  [[nodiscard]] const Node& node() const noexcept override { return node_; }
  [[nodiscard]] Messaging& messaging() noexcept { return messaging_; }
  [[nodiscard]] Pools& pools() noexcept { return pools_; }
  [[nodiscard]] Remotes& remotes() noexcept { return remotes_; }
  [[nodiscard]] ManualStepper& manual() noexcept { return manual_; }
  [[nodiscard]] LazyDirectory& directory() noexcept { return directory_; }
  [[nodiscard]] hosts::OtherHosts& other_hosts() noexcept { return other_hosts_; }
  [[nodiscard]] Surveyor& surveyor() noexcept { return surveyor_; }

 private:
  void on_event(const Event& event) override;
  void retry() override;
  void catch_up() override { remotes_.catch_up(); }
  void trace(Mailbox& mailbox, Command&& command) override;
  Result<std::shared_ptr<Target>> proxy_for(const Target& inherited) override;
  Result<StrongRefPtr> replacement_for(const Target& inherited, StorageRef fork_loan) override;
  std::shared_ptr<ReplySlot> ask_for_receiver(const Target& inherited) override;

  void read_ledger();
  [[nodiscard]] std::string hosted_name(NodeId node);
  void wind_down(const UniqueFunction<void()>& on_survey);
  void end_actors(const UniqueFunction<void()>& on_survey);
  [[nodiscard]] bool await_end_of_actors(Deadline deadline);

  Registry registry_{futex_};
  UnusedReceivers unused_receivers_;
  LostSenders lost_senders_{*this, registry_, [this](NodeId node) {
                              return remotes_.child_hosting({node, Mailbox::kHosted}) != nullptr;
                            }};
  CoalescingTimer stall_check_{timers_, Stalls::interval_for(options_.stall_after),
                               [this] { stalls_.check(); }};
  Messaging messaging_{*this,         registry_,    waits_, unused_receivers_,
                       lost_senders_, stall_check_, *this};
  Pools pools_{messaging_, transport_, [this](NodeId node) { return hosted_name(node); }};
  Remotes remotes_{messaging_, pools_};
  ManualStepper manual_{remotes_};
  LazyDirectory directory_{messaging_};
  hosts::OtherHosts other_hosts_{remotes_, directory_};
  Stalls stalls_{remotes_};
  Hangs hangs_{messaging_, pools_, other_hosts_};
  Waits waits_{*this, hangs_};
  Surveyor surveyor_{remotes_, manual_};
  InspectServer inspect_server_{*this, [this] { return observe(messaging_, pools_, stats()); }};
  Node node_ = NodeAccess::make(std::shared_ptr<Core>(std::shared_ptr<Core>(), this), false);

  std::once_flag shutdown_;
  std::atomic<bool> is_stuck_{false};
};

}  // namespace baton::detail
