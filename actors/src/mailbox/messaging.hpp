#pragma once

#include "actors/src/runtime/runtime.hpp"
#include "baton/detail/sending.hpp"

namespace baton {
class Node;
}  // namespace baton

namespace baton::detail {

class LostSenders;
class Mailbox;
class Registry;
class ReplySlot;
class UnusedReceivers;
class Waits;
struct Command;

/// What the layers above do for this one.
class MessagingHooks {
 public:
  virtual ~MessagingHooks() = default;
  /// A handle that does not shut the node down.
  [[nodiscard]] virtual const Node& node() const noexcept = 0;
  /// Delivers all that any peer had sent before the call. Not while polling.
  virtual void catch_up() = 0;
  /// Follows the waits of `mailbox`, for the order `trace`.
  virtual void trace(Mailbox& mailbox, Command&& command) = 0;

  // For a target that a forked child has inherited. node/inherited_refs.hpp describes them.
  virtual Result<std::shared_ptr<Target>> proxy_for(const Target& inherited) = 0;
  virtual Result<StrongRefPtr> replacement_for(const Target& inherited, StorageRef fork_loan) = 0;
  virtual std::shared_ptr<ReplySlot> ask_for_receiver(const Target& inherited) = 0;
};

/// What all the targets of one node share.
struct Messaging {
  Runtime& runtime;
  Registry& registry;
  Waits& waits;
  UnusedReceivers& unused_receivers;
  LostSenders& lost_senders;
  CoalescingTimer& stall_check;  ///< Set it when a message has gone to an actor.
  MessagingHooks& hooks;
};

}  // namespace baton::detail
