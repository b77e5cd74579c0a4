#pragma once

#include <memory>

#include "baton/detail/envelope.hpp"
#include "baton/time.hpp"

// The untyped core of refs and channel ends.

namespace baton::detail {

class ReplySlot;

/// Anything that messages can be sent to, here or in another process.
class Target;

/// A hold on a target. An actor ends, and a channel closes, when no process has one.
class Pin;
using PinPtr = std::shared_ptr<Pin>;

/// Waits up to `timeout` for room. On failure `letter` is left as it was.
Result<void> send(const PinPtr& to, Letter letter, Timeout timeout);

/// Never fails, but the slot may. Without `wait_for_room`, a full mailbox fails it at once.
std::shared_ptr<ReplySlot> request(const PinPtr& to, Letter letter, Timeout timeout,
                                   bool wait_for_room);

std::shared_ptr<ReplySlot> failed_reply(Error error);

std::shared_ptr<Target> downgrade(const PinPtr& pin);
/// Null once the target has ended or lost its last pin.
PinPtr upgrade(const std::shared_ptr<Target>& target);

void write_pin(const Writer& writer, const PinPtr& pin);
Result<PinPtr> read_pin(const Reader& reader);
void write_target(const Writer& writer, const std::shared_ptr<Target>& target);
Result<std::shared_ptr<Target>> read_target(const Reader& reader);

}  // namespace baton::detail
