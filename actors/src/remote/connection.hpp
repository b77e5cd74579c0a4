#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "actors/src/memory/blocked_send_log.hpp"
#include "actors/src/remote/kept_messages.hpp"
#include "actors/src/wire/session.hpp"
#include "transport/src/link/link.hpp"

namespace baton::detail {

class Forwarder;
class OutgoingFrame;
class Remotes;

/// A session over one link. Each mailbox that is sent to has a flow, with its credit.
///
/// A message is sent now or not at all. Everything else is *posted*: if the ring is full it waits
/// here, in order, so that nobody blocks on a reply or a `Down`.
class Connection final : public Session, public Creditor, public Pollable, public ParentLink {
 public:
  /// A flow to one of the peer's mailboxes, and how many messages have gone down it.
  struct OutFlow {
    std::uint32_t index = 0;
    std::uint32_t sent = 0;
    CreditCounters* shared = nullptr;
    std::uint64_t number = 0;  ///< Of the mailbox.
  };

  Connection(Remotes& remotes, std::unique_ptr<Link> link);

  [[nodiscard]] NodeId peer_id() const noexcept { return peer_id_; }
  /// Null once nothing else keeps it.
  [[nodiscard]] std::shared_ptr<Peer> peer() const noexcept { return peer_.lock(); }
  [[nodiscard]] std::uint64_t link_id() const noexcept { return link_id_; }

  // connection_out.cpp. Any thread may call these.

  /// The peer answers with `down` when the mailbox ends. `exhausted` past `kMaxFlows`.
  Result<OutFlow> open_flow(const Profile& to);
  void close_flow(const OutFlow& flow);

  /// The mailboxes that have yet to finish with a message from a flow that is closed, or to begin
  /// one that is kept for them.
  [[nodiscard]] std::vector<ActorId> unfinished();
  [[nodiscard]] std::uint32_t unfinished_tells(const OutFlow& flow);
  void add_asked_to(std::set<ActorId>& targets);

  /// As `Target::try_send`, once the flow has credit. A link that has ended has no room.
  Result<bool> send_message(std::uint32_t flow, const Profile& to, EnvelopeOffer offered,
                            BlockedSendLog& blocked_log);

  [[nodiscard]] bool is_closed() override;
  [[nodiscard]] bool is_cancelled(std::uint64_t request) override {
    return !generation_.inherited() &&
           (cancellation_in(*in_, request) == request || Session::is_cancelled(request));
  }

  void count_withdrawn(const CreditCounters& flow) override {
    ++in_->withdrawn[(&flow - in_->flows.data()) % in_->withdrawn.size()];
  }
  /// It may include those of other flows.
  [[nodiscard]] std::uint32_t withdrawn_from(const OutFlow& flow) const noexcept {
    return out_->withdrawn[flow.index % out_->withdrawn.size()];
  }

  void post_command(std::uint64_t number, Command command);
  void post_down(std::uint64_t number, const Reason& reason);
  void post_room() override;
  void post_log(LogLevel level, std::string_view text);

  /// Sends what was posted. True if nothing is left.
  bool flush();
  /// Whether what was posted is behind a reply that awaits the GPU.
  [[nodiscard]] bool awaits_gpu() const noexcept { return awaits_gpu_; }
  /// As `LinkWriter::forget_orphans`.
  bool forget_orphans();

  /// Once the link has ended: fails every request that still awaits its reply.
  void fail_requests(FunctionRef<Error(std::uint64_t number)> error_for);

  // connection_receipts.cpp. Any thread may call these.

  /// Has it keep each message to the peer's hosted actor until that has begun it.
  void keep_messages_for(std::shared_ptr<Forwarder> keeper);
  void mark_set_aside(std::uint32_t receipt) override;
  void mark_begun(std::uint32_t receipt) override;
  void recount_orphaned_tells() override;
  void post_lost(std::string_view name, std::uint64_t count, std::string_view why) override;
  /// This process's, if the peer is its parent.
  [[nodiscard]] UnsentTells& unsent_tells() const noexcept override { return out_->unsent_tells; }

  /// Once the link has ended, and before `fail_requests`: gives the keeper those never begun.
  void return_kept_messages();
  /// After that: reports the tells that the peer has neither handled nor reported, and never will.
  /// `has_exited` if its process is known to have: those in its outboxes are then lost too.
  void report_lost_tells(bool has_exited, FunctionRef<Error(std::uint64_t number)> error_for);

  // connection_in.cpp. These need the poller's lock.

  bool has_frames() override { return reading_ && link_->reader().ring().has_frame(); }
  std::size_t read_frames(std::size_t most) override { return has_frames() ? read_batch(most) : 0; }
  void arm() override;
  void read_packets();
  /// Tries again what failed for want of descriptors.
  void retry_reading();
  /// Gives up what has not been delivered.
  void stop_reading() noexcept { reading_ = false; }

  /// Ends the link: shuts it, delivers what has arrived, and seals its accounts. False if
  /// descriptors have run out, and it has to be called again.
  bool end();
  /// Whether all has been delivered that ever will be.
  [[nodiscard]] bool is_drained() const noexcept { return !reading_; }

 private:
  struct Posted {
    Describe describe;
    EnvelopePtr payload;
    std::uint64_t answers = 0;  // The peer's request, if this is its reply.
  };

  /// Those that have gone down one flow.
  struct Tells {
    std::string name;
    std::uint64_t number = 0;  // Of the mailbox.
    std::uint32_t count = 0;
  };

  struct InFlow {
    std::shared_ptr<Mailbox> mailbox;
    CafActor::MonitorId monitor = 0;
  };

  /// The one flow to this process's hosted actor.
  struct HostedFlow {
    CreditCounters* shared = nullptr;
    std::uint32_t tells = 0;     // What `tells_finished` comes to once all are.
    std::uint32_t orphaned = 0;  // As the parent has been told. Under `mutex_`.
  };

  [[nodiscard]] std::shared_ptr<Connection> self() { return {shared_from_this(), this}; }
  static std::atomic<std::uint64_t>& cancellation_in(LinkMemory::Direction& direction,
                                                     std::uint64_t request) noexcept {
    return direction.cancelled[WireCancellations::place_of(request) % direction.cancelled.size()];
  }
  EnvelopePtr on_withdrawing(const Request& request) override;
  void post_frame(Describe describe) override { enqueue({.describe = std::move(describe)}); }
  void enqueue(Posted posted);
  bool catch_up();
  Result<void> send_reply(std::uint64_t request, EnvelopeOffer reply) override;
  Result<void> transmit_reply(std::uint64_t request, Envelope& reply);
  Result<void> send_posted(Posted& posted);
  void note_attempt(const Posted& posted, const Result<void>& sent);
  /// Sends it, and notes what has to be answered, counted or kept.
  Result<void> transmit_message(OutgoingFrame& outgoing, std::uint32_t flow, const Profile& to,
                                EnvelopeOffer offered);
  // These two need `mutex_`.
  Result<OutFlow> find_flow(std::uint64_t number);
  Result<void> transmit(OutgoingFrame& outgoing, NodeFutex::Mask wake);

  void drop_begun_messages();
  void announce_leaving();
  /// Once all has been read: leaves the hosted actor's tells to this process's parent.
  void orphan_tells();

  std::size_t read_batch(std::size_t most);
  Result<void> read_frame();
  Result<void> on_message(std::unique_ptr<WireEnvelope> envelope) override;
  Result<void> on_reply(std::uint64_t request, std::unique_ptr<WireEnvelope> reply) override;
  Result<void> on_order(std::uint64_t number, Command command) override;
  void on_down(std::uint64_t number, Reason reason) override;
  void on_withdrawn(std::uint64_t number, AskId ask) override;
  Result<void> on_other(InFrame& in) override;
  Result<void> on_open(std::uint32_t flow, std::uint64_t number);
  void on_close(std::uint32_t flow);

  void on_read_error(const Error& error);

  Remotes& remotes_;
  std::weak_ptr<Peer> peer_;
  NodeId peer_id_;
  std::uint64_t link_id_;

  std::shared_ptr<Mapping> memory_;  // Outlasts the link, for the flows.
  LinkMemory::Direction* out_;
  LinkMemory::Direction* in_;
  CafActor caf_actor_;  // Monitors mailboxes on the peer's behalf.

  std::unique_ptr<Link> link_;  // Reset under both `mutex_` and the poller's.

  std::multimap<std::uint64_t, OutFlow> closed_flows_;  // By mailbox.
  std::vector<OutFlow> free_flows_;
  std::size_t sweep_at_ = 0;
  std::uint32_t flow_count_ = 0;
  std::vector<Tells> tells_out_;  // By flow.
  std::uint64_t tells_sent_ = 0;
  std::unique_ptr<KeptMessages> kept_;
  std::shared_ptr<Forwarder> keeper_;
  std::deque<Posted> posted_;
  bool ended_ = false;
  std::atomic<bool> has_posted_{false};
  std::atomic<bool> awaits_gpu_{false};
  std::atomic<bool> jammed_{false};  // The last attempt to send what was posted found no room.
  std::atomic<bool> is_behind_reply_{false};  // That attempt was at a reply.
  BlockedSendLog blocked_log_;                // Of what was posted.
  std::atomic<int> flushers_{0};
  std::atomic<std::size_t> waiting_lines_{0};
  std::atomic<std::uint64_t> dropped_lines_{0};
  std::atomic<std::thread::id> flusher_;

  std::atomic<bool> reading_{true};
  std::optional<Deadline> starved_since_;
  std::vector<InFlow> in_flows_;
  std::uint64_t tells_read_ = 0;
  HostedFlow hosted_;

  LinkReader::Hosts hosts_;
};

}  // namespace baton::detail
