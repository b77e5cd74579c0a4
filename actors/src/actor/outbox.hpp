#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "actors/src/actor/call_line.hpp"
#include "actors/src/mailbox/mailbox.hpp"
#include "actors/src/mailbox/pending_sends.hpp"

namespace baton::detail {

/// What an actor has sent and found no room for. Each target has a queue of its own, so a full one
/// holds up no other. One thread uses it at a time.
class Outbox {
 public:
  using OnFailure = FunctionRef<void(const StrongRefPtr& to, EnvelopePtr envelope, Error error)>;

  [[nodiscard]] bool empty() const noexcept { return queues_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool holds_for(const Target& target) const noexcept {
    return std::ranges::any_of(
        queues_, [&](const Queue& queue) { return queue.to->target().get() == &target; });
  }

  /// `from` is the actor that has it.
  void add(const Mailbox& from, const StrongRefPtr& to, EnvelopePtr envelope) {
    auto queue = std::ranges::find(queues_, to, &Queue::to);
    if (queue == queues_.end()) {
      queue = queues_.insert(queue, {.to = to});
      if (from.profile().counts_losses) {
        queue->tells = from.runtime().losses().unsent_count(to->target()->profile().name);
      }
    }
    envelope->responder ? queue->watch(envelope->responder) : queue->count_tell(1);
    queue->mail.push(std::move(envelope));
    ++size_;
    queue->waiting.begin(Wait::Kind::room, *to->target(), Blocks::outbox);
  }

  /// Sends what fits, with any lifts of `bound_override`, which may be null. `waker` is woken when
  /// more may.
  void flush(const std::shared_ptr<Waker>& waker, BoundOverride* bound_override,
             OnFailure on_failure) {
    MailQueue spent;  // Destroyed last: a message's destructor may send, and so come back here.
    for (Queue& queue : queues_) {
      Target& target = *queue.to->target();
      while (!queue.mail.empty()) {
        const bool is_tell = !queue.mail.first().responder;
        queue.mail.first().extra_room =
            bound_override != nullptr ? bound_override->extra_room(target) : 0;
        auto sent = target.call_lines().uses != 0 ? CallLine::send_next(queue.mail, target, waker)
                                                  : queue.mail.send_next(target, waker);
        if (!sent && !target.refuses(queue.mail.first())) break;
        if (!sent) sent = {as_envelope(queue.mail.pop()), target.full_error()};
        if (sent->error) on_failure(queue.to, std::move(sent->envelope), *std::move(sent->error));
        --size_;
        if (is_tell) queue.count_tell(-1);
        queue.waiting.renew();
        if (sent->envelope) spent.push(std::move(sent->envelope));
      }
      // Last, for only now is `waker` sure to hear of a further cancellation.
      drop_cancelled(queue, spent);
    }
    std::erase_if(queues_, [](const Queue& queue) { return queue.mail.empty(); });
  }

  /// Has its wait for room looked into afresh, as the actor has nothing else to do now.
  void renew_wait() noexcept { queues_.front().waiting.renew(); }

  /// Gives each message to `on_failure` with `error`.
  void abandon(const Error& error, OnFailure on_failure) {
    size_ = 0;
    for (Queue& queue : std::exchange(queues_, {})) {
      while (auto envelope = as_envelope(queue.mail.pop())) {
        if (!envelope->responder) queue.count_tell(-1);
        on_failure(queue.to, std::move(envelope), error);
      }
    }
  }

 private:
  struct Queue {
    void count_tell(int change) const noexcept {
      if (tells) *tells += change;
    }

    /// Has the next flush come soon, and look for cancelled asks, should `asker` cancel.
    void watch(const Responder& asker) {
      if (!has_cancelled) has_cancelled = std::make_shared<std::atomic<bool>>(false);
      asker.on_cancel([flag = has_cancelled, target = to->target()] {
        *flag = true;
        target->notify_room();
      });
    }

    StrongRefPtr to;
    PendingSends mail{std::nullopt};  // The actor is told of a failure.
    Waiting waiting;
    LostMessages::UnsentCount tells;
    std::shared_ptr<std::atomic<bool>> has_cancelled;
  };

  void drop_cancelled(Queue& queue, MailQueue& spent) {
    if (!queue.has_cancelled || !queue.has_cancelled->exchange(false)) return;
    for (auto cancelled = queue.mail.take_cancelled(); auto ask = cancelled.pop(); --size_) {
      ask->envelope()->responder.fail_as_cancelled();
      spent.push(std::move(ask));
    }
  }

  std::vector<Queue> queues_;
  std::size_t size_ = 0;
};

}  // namespace baton::detail
