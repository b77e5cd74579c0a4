#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "actors/src/hosts/handshake.hpp"
#include "actors/src/hosts/node_parts.hpp"
#include "actors/src/hosts/receive_queue.hpp"
#include "actors/src/hosts/record.hpp"
#include "actors/src/hosts/ref_table.hpp"
#include "actors/src/wire/session.hpp"

namespace baton::detail::hosts {

/// A session over one TLS connection to another host.
///
/// Any thread encodes its own message and posts it. The network thread does the rest, in the order
/// of posting, which puts credit before the reply and a `Down` after the last message.
class Bridge final : public Session, private RecordReader::Sink {
 public:
  struct Parts {
    NodeParts node;
    std::shared_ptr<NetworkThread> network;
    std::unique_ptr<tls::ByteStream> stream;
    Greeting peer;
    std::string where;
    UniqueFunction<void(Bridge&)> on_end;  ///< Called before the stream is closed.
  };

  explicit Bridge(Parts parts);

  // Any thread may call these.

  [[nodiscard]] std::shared_ptr<Bridge> share() { return {shared_from_this(), this}; }
  [[nodiscard]] const NodeParts& node() const noexcept { return parts_.node; }
  [[nodiscard]] NetworkThread& network() const noexcept { return *parts_.network; }
  [[nodiscard]] const Greeting& peer() const noexcept { return parts_.peer; }

  /// Has the network thread make `call`, unless the bridge ends first.
  void post(UniqueFunction<void()> call);
  /// Fails as `BridgeFrame::pack` does.
  Result<BridgeFramePtr> pack(Envelope& envelope) const;

  [[nodiscard]] bool is_closed() override { return has_ended_; }

  // The rest are for the network thread.

  /// Call it once, and `end` if it fails.
  Result<void> open();
  [[nodiscard]] std::shared_ptr<Target> directory() const {
    return refs_.imported(RefTable::kDirectory);
  }

  /// Reads and writes what it can. Call it whenever the stream may have become ready.
  void pump();

  /// For a message, `to` is its target's handle.
  void send(BridgeFrame& outgoing, std::uint64_t to = 0);
  void notify(FunctionRef<void(schema::Notice::Builder)> describe) {
    send_queue_->notify(describe);
  }

  /// Ends once the other side has all that was sent, or has stopped taking it.
  void leave();
  /// The other side's targets are lost, for the cause `why`.
  void end(const std::string& why);

 private:
  /// What has come with the frame that is being dispatched.
  struct Arriving {
    Record record;
    std::span<const std::byte> tensors;
  };

  /// A call for the timers, which does nothing after the end.
  UniqueFunction<void()> later(void (Bridge::*step)());
  void run_posted();
  void post_frame(Describe describe) override;
  Result<void> send_reply(std::uint64_t request, EnvelopeOffer reply) override;
  /// True if there may be more to do.
  Result<bool> exchange();
  void lose(const Error& error);
  void beat();
  [[nodiscard]] bool owes_goodbye() const;
  void linger();
  void retry();
  [[nodiscard]] std::chrono::nanoseconds beat_interval() const;

  // What is done with the frames that arrive. Their refs are taken in at once, in the order of the
  // stream, however long their tensors take.

  Result<void> on_frame(const Record& record, std::span<const std::byte> frame,
                        std::span<const std::byte> tensors) override;
  Result<std::span<std::byte>> place_chunk(const Record& record) override;
  void on_chunk(const Record& record) override;

  Result<void> on_message(std::unique_ptr<WireEnvelope> envelope) override;
  Result<void> on_reply(std::uint64_t request, std::unique_ptr<WireEnvelope> reply) override;
  Result<void> on_order(std::uint64_t handle, Command command) override;
  void on_down(std::uint64_t handle, Reason reason) override;
  void on_withdrawn(std::uint64_t handle, AskId ask) override;
  Result<void> on_other(InFrame& frame) override;
  void on_completed(Target& asked) override {
    static_cast<ImportedTarget&>(asked).count_requests(-1);
  }

  Parts parts_;

  RefTable refs_{*this};

  RecordReader reader_;
  std::optional<SendQueue> send_queue_;  // These two go at the end, with the blocks that they hold.
  std::optional<ReceiveQueue> receive_queue_;
  Arriving arriving_;

  std::uint64_t read_at_beat_ = 0;
  Deadline heard_at_ = Clock::now();
  std::optional<std::uint64_t> progress_at_linger_;  // Set once it is leaving.
  std::chrono::seconds still_for_{};
  bool has_said_goodbye_ = false;
  bool has_heard_goodbye_ = false;
  bool will_retry_ = false;

  std::mutex posted_mutex_;
  std::vector<UniqueFunction<void()>> posted_;
  bool will_pump_ = false;
  std::atomic<bool> has_ended_{false};
};

/// For a message that cannot go on, though its sender was told that it would.
void give_up(Target& to, Responder& asker, const Error& error);

}  // namespace baton::detail::hosts
