#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "actors/src/mailbox/target.hpp"

namespace baton::detail {

/// Passes on messages whose senders can no longer be told of a failure, one at a time. A shortage,
/// such as of descriptors, may soon be over, so for a while it counts as a lack of room.
class Courier {
 public:
  /// By default it is as patient with each message as a link is.
  explicit Courier(Timeout patience = std::chrono::seconds(1)) noexcept : patience_(patience) {}

  /// As `send_or_wake`, but fails with `exhausted` only once that has outlasted its patience. It
  /// waits for descriptors for as long as it takes, and says so in the log. `closed` always means
  /// the target, and never a handle in the message.
  Result<bool> send(Target& target, EnvelopeOffer offered, const std::shared_ptr<Waker>& waker);

 private:
  Timeout patience_;
  std::optional<Deadline> give_up_at_;
  Deadline retry_at_;
};

}  // namespace baton::detail
