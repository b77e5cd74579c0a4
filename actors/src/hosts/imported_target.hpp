#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "actors/src/hosts/bridge_frame.hpp"
#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail::hosts {

class Bridge;

/// Stands for a target on another host. It is a mailbox of this node, so other processes reach it
/// over their ordinary links, and the ledger counts their refs to it. But it queues nothing: each
/// message goes to the bridge at once, and its sender's credit comes back when the target takes it.
///
/// It lasts until the target ends or the bridge does, and so outlasts the node's own actors.
class ImportedTarget final : public Mailbox {
 public:
  /// `profile` is the target's, with its `origin`. Null after the node's shutdown.
  static std::shared_ptr<ImportedTarget> create(Bridge& bridge, std::uint64_t handle,
                                                Profile profile);

  ImportedTarget(Bridge& bridge, std::uint64_t handle, Profile profile);

  // Any thread may call these.

  Result<bool> try_send(EnvelopeOffer offered) override;
  void deliver(EnvelopePtr envelope) override;
  void obey(Command command) override;
  void withdraw_ask(AskId ask) override;
  [[nodiscard]] std::uint32_t backlog() override { return untaken_; }
  void abort(Reason /*reason*/) override {}
  [[nodiscard]] MailboxStatus status(bool recheck) override;
  void count_requests(int change) noexcept { requests_ += change; }

  [[nodiscard]] const Bridge& bridge() const noexcept { return *bridge_; }
  [[nodiscard]] std::uint64_t handle() const noexcept { return handle_; }

  // These are for the network thread.

  /// For a strong ref that has come. The other host keeps the target for it until it is released.
  [[nodiscard]] StrongRefPtr hold();

  /// `malformed` if that is more than were sent.
  Result<void> on_taken(std::uint32_t count);

  /// Sends what waits here under `drop_oldest`, whether or not there is room.
  void flush();

  /// Once, when the other host is lost: reports the tells that the target is not known to have
  /// taken.
  void report_untaken();

  /// The other host has said that the target has ended. `finish` follows.
  void note_down(const Reason& reason) {
    is_down_ = true;
    close_for(reason);
  }
  [[nodiscard]] bool is_down() const noexcept { return is_down_; }

  using Target::close_for;
  void finish(Reason reason) override;

 private:
  /// A message that the target has not taken yet.
  struct InFlight {
    Credit credit;
    bool counted = false;
    bool is_tell = false;
    AskId ask;
  };

  void attend() override {}
  void on_unreferenced() override;
  [[nodiscard]] std::optional<StorageRef> revive() override { return new_token(); }

  Result<BridgeFramePtr> pack(Envelope& envelope);
  void post(BridgeFramePtr message, Envelope& envelope);
  [[nodiscard]] std::shared_ptr<ImportedTarget> self();

  void on_posted(BridgeFramePtr message);
  void on_withdrawn(AskId ask);
  void drop(BridgeFramePtr message, Error why);
  void send_oldest();
  void give_back(bool counted);

  std::shared_ptr<Bridge> bridge_;
  std::uint64_t handle_;
  std::atomic<std::uint64_t> holds_{0};
  std::atomic<std::uint32_t> untaken_{0};  // Of this node's own messages.
  std::atomic<int> requests_{0};           // Those that await their replies.

  bool is_down_ = false;
  std::deque<BridgeFramePtr> backlog_;
  std::deque<InFlight> in_flight_;
};

}  // namespace baton::detail::hosts
