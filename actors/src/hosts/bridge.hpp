#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "actors/src/wire/wire_deadlines.hpp"
#include "actors/src/hosts/greeting.hpp"
#include "actors/src/hosts/receive_queue.hpp"
#include "actors/src/hosts/network_thread.hpp"
#include "actors/src/hosts/record_reader.hpp"
#include "actors/src/hosts/ref_table.hpp"

namespace baton::detail::hosts {

/// The actors' protocol over one connection to another host, as `Connection` is over a link.
///
/// Any thread encodes its own message and posts it. The network thread does the rest, in the order
/// of posting, which puts credit before the reply and a `Down` after the last message.
class Bridge final : public ReplyPort,
                     private RecordReader::Sink,
                     public std::enable_shared_from_this<Bridge> {
 public:
  struct Parts {
    std::shared_ptr<Core> core;
    std::shared_ptr<NetworkThread> network;
    std::unique_ptr<tls::ByteStream> stream;
    Greeting peer;
    std::string where;
    UniqueFunction<void(Bridge&)> on_end;  ///< Called before the stream is closed.
  };

  explicit Bridge(Parts parts);

  // Any thread may call these.

  [[nodiscard]] Core& core() const noexcept { return *parts_.core; }
  [[nodiscard]] NetworkThread& network() const noexcept { return *parts_.network; }
  [[nodiscard]] const Greeting& peer() const noexcept { return parts_.peer; }

  /// Has the network thread make `call`, unless the bridge ends first.
  void post(UniqueFunction<void()> call);
  /// Fails as `BridgeFrame::pack` does.
  Result<BridgeFramePtr> pack(Envelope& envelope) const;

  void answer(std::uint64_t request, EnvelopeOffer reply) override;
  void fail(std::uint64_t request, Error error) override;
  [[nodiscard]] bool is_closed() override { return has_ended_; }

  // bridge.cpp: the rest are for the network thread.

  /// Call it once, and `end` if it fails.
  Result<void> open();
  [[nodiscard]] std::shared_ptr<Target> directory() const {
    return refs_.imported(RefTable::kDirectory);
  }

  /// Reads and writes what it can. Call it whenever the stream may have become ready.
  void pump();

  /// For a message, `to` is its target's handle.
  void send(BridgeFrame& outgoing, std::uint64_t to = 0);
  void notify(FunctionRef<void(schema::Notice::Builder)> describe) { send_queue_->notify(describe); }

  /// Ends once the other side has all that was sent, or has stopped taking it.
  void leave();
  /// The other side's targets are lost, for the cause `why`.
  void end(const std::string& why);

 private:
  struct Request {
    Responder responder;
    std::shared_ptr<ImportedTarget> to;
  };

  /// A call for the timers, which does nothing after the end.
  UniqueFunction<void()> later(void (Bridge::*step)());
  void run_posted();
  void write_deadline(OutFrame& frame, AskDeadline& deadline);
  /// True if there may be more to do.
  Result<bool> exchange();
  void lose(const Error& error);
  void beat();
  [[nodiscard]] bool owes_goodbye() const;
  void linger();
  void retry();
  [[nodiscard]] std::chrono::nanoseconds beat_interval() const;

  // bridge_in.cpp: what is done with the frames that arrive.

  Result<void> on_frame(const Record& record, std::span<const std::byte> frame,
                        std::span<const std::byte> tensors) override;
  Result<std::span<std::byte>> place_chunk(const Record& record) override;
  void on_chunk(const Record& record) override;

  Result<void> on_message(const Record& record, std::unique_ptr<WireEnvelope> envelope,
                          std::span<const std::byte> tensors);
  Result<void> on_reply(const Record& record, std::unique_ptr<WireEnvelope> envelope,
                        std::span<const std::byte> tensors);
  Result<void> on_order(InFrame& frame);
  void on_down(std::uint64_t handle, Reason reason);
  Result<void> on_notice(schema::Notice::Reader notice);
  Responder responder_for(std::uint64_t request, std::shared_ptr<AskDeadline> deadline = nullptr);
  void complete(std::uint64_t request, Result<EnvelopePtr> reply);

  Parts parts_;
  RefTable refs_{*this};
  WireDeadlines deadlines_;
  RecordReader reader_;
  std::optional<SendQueue> send_queue_;  // These two go at the end, with the blocks that they hold.
  std::optional<ReceiveQueue> receive_queue_;
  std::unordered_map<std::uint64_t, Request> requests_;
  std::uint64_t last_request_ = 0;

  std::uint64_t read_at_beat_ = 0;
  Deadline heard_at_ = Clock::now();
  std::optional<std::uint64_t> progress_at_linger_;  // Set once it is leaving.
  std::chrono::seconds still_for_{};
  bool has_said_goodbye_ = false;
  bool has_heard_goodbye_ = false;
  bool will_retry_ = false;

  std::mutex mutex_;
  std::vector<UniqueFunction<void()>> posted_;
  bool will_pump_ = false;
  std::atomic<bool> has_ended_{false};
};

/// For a message that cannot go on, though its sender was told that it would.
void give_up(Target& to, Responder& asker, const Error& error);

}  // namespace baton::detail::hosts
