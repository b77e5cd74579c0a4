#pragma once

#include <memory>
#include <vector>

#include "actors/src/mailbox/bound_override.hpp"
#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/mailbox/waits.hpp"
#include "actors/src/runtime/lost_messages.hpp"

namespace baton::detail {

/// What an actor has sent and found no room for. Each target has a queue of its own, so a full one
/// holds up no other. One thread uses it at a time.
class Outbox {
 public:
  using OnFailure = FunctionRef<void(const StrongRefPtr& to, EnvelopePtr envelope, Error error)>;

  [[nodiscard]] bool empty() const noexcept { return queues_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool holds_for(const Target& target) const noexcept;

  /// `from` is the actor that has it.
  void add(const Mailbox& from, const StrongRefPtr& to, EnvelopePtr envelope);

  /// Sends what fits, with any lifts of `bound_override`, which may be null. `waker` is woken when
  /// more may.
  void flush(const std::shared_ptr<Waker>& waker, BoundOverride* bound_override,
             OnFailure on_failure);
  /// Has its wait for room looked into afresh, as the actor has nothing else to do now.
  void renew_wait() noexcept { queues_.front().waiting.renew(); }

  /// Gives each message to `on_failure` with `error`.
  void abandon(const Error& error, OnFailure on_failure);

 private:
  struct Queue {
    void count_tell(int change) const noexcept {
      if (tells) *tells += change;
    }

    StrongRefPtr to;
    PendingSends mail{std::nullopt};  // The actor is told of a failure.
    Waiting waiting;
    LostMessages::UnsentCount tells;
  };

  std::vector<Queue> queues_;
  std::size_t size_ = 0;
};

}  // namespace baton::detail
