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
class StrongRef;
using StrongRefPtr = std::shared_ptr<StrongRef>;

/// Waits up to `timeout` for room. On failure `offered` is left as it was.
Result<void> send(const StrongRefPtr& to, EnvelopeOffer offered, Timeout timeout);

/// Never fails, but the slot may. Without `wait_for_room`, a full mailbox fails it at once.
std::shared_ptr<ReplySlot> request(const StrongRefPtr& to, EnvelopeOffer offered, Timeout timeout,
                                   bool wait_for_room);

std::shared_ptr<ReplySlot> failed_reply(Error error);

std::shared_ptr<Target> downgrade(const StrongRefPtr& strong);
/// Null once the target has ended or lost its last strong ref.
StrongRefPtr upgrade(const std::shared_ptr<Target>& target);

void write_strong_ref(const Writer& writer, const StrongRefPtr& strong);
Result<StrongRefPtr> read_strong_ref(const Reader& reader);
void write_target(const Writer& writer, const std::shared_ptr<Target>& target);
Result<std::shared_ptr<Target>> read_target(const Reader& reader);

}  // namespace baton::detail
