#include "actors/src/actor/outbox.hpp"

#include <algorithm>

namespace baton::detail {

bool Outbox::holds_for(const Target& target) const noexcept {
  return std::ranges::any_of(
      queues_, [&](const Queue& queue) { return queue.to->target().get() == &target; });
}

void Outbox::add(const Mailbox& from, const StrongRefPtr& to, EnvelopePtr envelope) {
  auto queue = std::ranges::find(queues_, to, &Queue::to);
  if (queue == queues_.end()) {
    queue = queues_.insert(queue, {.to = to});
    if (from.profile().counts_losses) {
      queue->tells = from.runtime().losses().unsent_count(to->target()->profile().name);
    }
  }
  if (!envelope->responder) queue->count_tell(1);
  queue->mail.push(std::move(envelope));
  ++size_;
  queue->waiting.begin(Wait::Kind::room, *to->target(), Blocks::outbox);
}

void Outbox::flush(const std::shared_ptr<Waker>& waker, BoundOverride* bound_override,
                   OnFailure on_failure) {
  MailQueue spent;  // Destroyed last: a message's destructor may send, and so come back here.
  for (Queue& queue : queues_) {
    Target& target = *queue.to->target();
    while (!queue.mail.empty()) {
      const bool is_tell = !queue.mail.first().responder;
      queue.mail.first().extra_room =
          bound_override != nullptr ? bound_override->extra_room(target) : 0;
      auto sent = queue.mail.send_next(target, waker);
      if (!sent && !target.refuses(queue.mail.first())) break;
      if (!sent) sent = {as_envelope(queue.mail.pop()), target.full_error()};
      if (sent->error) on_failure(queue.to, std::move(sent->envelope), *std::move(sent->error));
      --size_;
      if (is_tell) queue.count_tell(-1);
      queue.waiting.renew();
      if (sent->envelope) spent.push(std::move(sent->envelope));
    }
  }
  std::erase_if(queues_, [](const Queue& queue) { return queue.mail.empty(); });
}

void Outbox::abandon(const Error& error, OnFailure on_failure) {
  size_ = 0;
  for (Queue& queue : std::exchange(queues_, {})) {
    while (auto envelope = as_envelope(queue.mail.pop())) {
      if (!envelope->responder) queue.count_tell(-1);
      on_failure(queue.to, std::move(envelope), error);
    }
  }
}

}  // namespace baton::detail
