#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/remote/remotes.hpp"

namespace baton::detail {

/// Stands for a mailbox in another node. It opens a flow, and a link if need be, on first use.
class Proxy final : public Target {
 public:
  /// For a ref to something that is known to have ended.
  static std::shared_ptr<Proxy> of_ended(Remotes& remotes, Profile profile, Reason reason);

  Proxy(Remotes& remotes, Profile profile, std::shared_ptr<Peer> host);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() override;

  Result<bool> try_send(EnvelopeOffer offered) override;
  Result<bool> try_send_past_capacity(EnvelopeOffer offered) override {
    return send(offered, false);
  }
  void obey(Command command) override;
  void withdraw_ask(AskId ask) override {
    if (bound_) connection_->withdraw_ask(ask);
  }
  [[nodiscard]] std::uint32_t backlog() override;
  void expect_room() override;
  void expect_much_room() override;
  [[nodiscard]] bool is_behind_gpu() const override;

  /// Whether the target has yet to finish with a message from this node.
  [[nodiscard]] bool has_unfinished() const {
    return bound_ && !is_closed() && flow_.shared->finished() != sent_;
  }
  [[nodiscard]] std::uint32_t unfinished_tells() const {
    return bound_ ? connection_->unfinished_tells(flow_) : 0;
  }
  [[nodiscard]] std::string describe_shortage() override;

  using Target::close_for;
  /// `reason`, or `killed` if that is only how a kill ordered from here came to be noticed.
  [[nodiscard]] Reason interpret(Reason reason) const;
  void end(Reason reason);

  /// For the actor of a child process: `keeper` takes back what that never begins.
  void keep_messages_for(std::shared_ptr<Forwarder> keeper);

  /// Changes as it finishes this node's messages, but not as those are cancelled. Only while it
  /// `has_unfinished`.
  [[nodiscard]] std::uint32_t finished() const {
    return flow_.shared->finished() - connection_->withdrawn_from(flow_);
  }

 private:
  void prepare_watch() override;
  [[nodiscard]] std::shared_ptr<Peer> host() override;
  [[nodiscard]] std::optional<StorageRef> revive() override { return StorageRef(); }

  Result<bool> send(EnvelopeOffer offered, bool needs_credit);
  Result<void> bind();
  /// False, having ended the proxy, if it cannot be bound.
  bool bind_or_end();

  Remotes& remotes_;
  std::mutex state_mutex_;
  std::shared_ptr<Peer> host_;  // Until it ends: a dead ref must not keep a dead pool.
  std::atomic<bool> killed_{false};

  std::mutex bind_mutex_;
  std::atomic<bool> bound_{false};
  std::shared_ptr<Connection> connection_;  // Set once, before `bound_`.
  Connection::OutFlow flow_;

  std::atomic<std::uint32_t> sent_{0};
  std::atomic<std::uint32_t> taken_{0};       // As last read from the flow.
  std::atomic<std::uint64_t> blocked_at_{0};  // The `room_epoch` in which the link had no room.
  BlockedSendLog blocked_log_;
};

}  // namespace baton::detail
