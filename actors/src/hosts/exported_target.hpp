#pragma once

#include <memory>

#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "transport/src/memory/link_memory.hpp"

namespace baton::detail::hosts {

class Bridge;

/// One target of this host, as one bridge knows it. It takes the other host's messages, reports
/// their credit and the target's end, and keeps the target for the other host's refs.
class ExportedTarget final : public Creditor,
                             public Waker,
                             public std::enable_shared_from_this<ExportedTarget> {
 public:
  static std::shared_ptr<ExportedTarget> create(Bridge& bridge, std::uint64_t handle,
                                                std::shared_ptr<Target> target);

  ExportedTarget(Bridge& bridge, std::uint64_t handle, std::shared_ptr<Target> target);

  [[nodiscard]] const std::shared_ptr<Target>& target() const noexcept { return target_; }
  [[nodiscard]] std::uint64_t handle() const noexcept { return handle_; }
  /// Whether the other host has been told that the target has ended.
  [[nodiscard]] bool is_down() const noexcept { return is_down_; }
  /// Whether a message waits to be taken. Fails if the target takes no more.
  Result<bool> is_busy() const;

  /// A strong ref is leaving.
  void hold(StrongRefPtr strong);

  /// As `Target::withdraw_ask`.
  void withdraw_ask(AskId ask);

  // These take effect in order, and wait here while a target in another process has no room.

  void deliver(Result<EnvelopePtr> message, Responder responder);
  void drain();
  void release(std::uint64_t count);
  /// If the target is a channel of which the other host still has an end, tells it so.
  void report_holders_lost(std::string why);
  /// Lets go of the target for good.
  void close();

  // Any thread may call these.

  void post_room() override;
  void wake() override;

 private:
  [[nodiscard]] Credit credit() { return {shared_from_this(), flow_}; }
  void add(MailPtr mail);
  void add(UniqueFunction<void()> call) { add(std::make_unique<ClosureMail>(std::move(call))); }
  void proceed();
  void report_taken();
  void report_down();

  std::shared_ptr<Bridge> bridge_;
  std::uint64_t handle_;
  std::shared_ptr<Target> target_;
  Mailbox* mailbox_;  // Null for a proxy.
  CafActor::MonitorId monitor_ = 0;
  bool is_down_ = false;

  StrongRefPtr strong_ref_;
  std::uint64_t holds_ = 0;

  CreditCounters flow_{};
  std::uint32_t delivered_ = 0;
  std::uint32_t reported_ = 0;
  PendingSends waiting_;
};

}  // namespace baton::detail::hosts
