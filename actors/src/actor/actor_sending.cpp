// What an actor sends without waiting: its outbox, and the messages that could not be sent.

#include <fmt/core.h>

#include "actors/src/actor/actor.hpp"
#include "actors/src/actor/call_line.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "actors/src/mailbox/trace_events.hpp"

namespace baton::detail {
namespace {

/// A `Context::tell` that has failed. It is reported as this is destroyed, unless a hook has had
/// it.
class UnheardLoss {
 public:
  UnheardLoss(const Actor& from, const StrongRefPtr& to, const Error& error)
      : runtime_(from.profile().counts_losses ? &from.runtime() : nullptr),
        name_(to ? to->target()->profile().name : ""),
        why_(fmt::format("{} could not send a message: {}", in_quotes(from.profile().name),
                         error.message())) {}
  UnheardLoss(const UnheardLoss&) = delete;
  UnheardLoss& operator=(const UnheardLoss&) = delete;
  ~UnheardLoss() {
    if (runtime_ != nullptr) runtime_->losses().add(name_, why_);
  }

  void dismiss() noexcept { runtime_ = nullptr; }

 private:
  Runtime* runtime_;
  std::string name_;
  std::string why_;
};

}  // namespace

[[gnu::noinline]] void Actor::post(const StrongRefPtr& to, EnvelopeOffer offered) {
  if (is_on_handler_thread()) return post_from_handler_thread(to, offered);
  auto target = inherited() ? Generation::error() : usable(to);
  if (target.is_err()) return undelivered(to, offered.take(), std::move(target).error());
  if (tracing::is_recording()) [[unlikely]] {
    tracing::record_send(**target, *offered);
  }
  const bool is_behind = outbox_.holds_for(**target);
  auto sent = is_behind ? false : offer(**target, offered);
  if (sent.is_ok() && *sent) return;
  if (sent.is_err()) return undelivered(to, offered.take(), std::move(sent).error());
  if (!is_behind && (*target)->refuses(*offered)) {
    return undelivered(to, offered.take(), (*target)->full_error());
  }
  offered->sender = tag_of(profile().id);
  outbox_.add(*this, to, offered.take());
  unsent_ = outbox_.size();
  if (!is_behind) may_have_room_ = true;  // Only a flush asks to be told of room.
}

[[gnu::noinline]] void Actor::post_from_handler_thread(const StrongRefPtr& to,
                                                       EnvelopeOffer offered) {
  if (inherited()) return;
  const auto target = usable(to);
  if (target.is_ok() && tracing::is_recording()) tracing::record_send(**target, *offered);
  if (target.is_ok() && !handed_posts_.is_behind_with(**target)) {
    if (offer(**target, offered).unwrap_or(false)) return;
  }
  handed_posts_.add(to, offered.take());
  hand_to_own_thread([this] { take_handed_posts(); });
}

void Actor::take_handed_posts() {
  for (auto& [to, envelope] : handed_posts_.take()) post(to, envelope);
  handed_posts_.note_sent(outbox_);
}

Result<bool> Actor::offer(Target& target, EnvelopeOffer offered) {
  offered->sender = tag_of(profile().id);
  note_sent_to(target);
  offered->extra_room = extra_room(target);
  if (offered->extra_room != 0) bound_override()->add_overdraft(target);
  const bool is_own = &target == this || is_supervised_as(target);
  return CallLine::try_send_in_turn(target, offered, is_own);
}

bool Actor::is_behind_with(const Target& target) {
  if (is_on_handler_thread()) return handed_posts_.is_behind_with(target);
  if (outbox_.empty()) return false;
  flush_outbox();
  return outbox_.holds_for(target);
}

void Actor::keep_sending() {
  if (is_on_handler_thread() || outbox_.empty()) return;
  sleeps_while_blocked_ = true;
  flush_outbox();
}

[[gnu::noinline]] void Actor::flush_outbox() {
  outbox_.flush(self(), bound_override(),
                [&](const StrongRefPtr& to, EnvelopePtr envelope, Error error) {
                  undelivered(to, std::move(envelope), std::move(error));
                });
  if (outbox_is_cut_ && outbox_is_cut_.exchange(false)) abandon_outbox(cut_error("room"));
  unsent_ = outbox_.size();
  handed_posts_.note_sent(outbox_);
  if (blocked_ == !outbox_.empty()) return;
  blocked_ = !blocked_;
  if (!blocked_ && bound_override() != nullptr) bound_override()->on_outbox_drained();
  runtime().count_blocked(blocked_ ? 1 : -1);
}

void Actor::abandon_outbox(const Error& why) {
  StrongRefPtr last;
  outbox_.abandon(why, [&](const StrongRefPtr& to, EnvelopePtr envelope, Error error) {
    if (channels::is_sender(to->target()->profile()) && std::exchange(last, to) != to) {
      channels::report_lost_item(*to->target(), why);
    }
    channels::report_senders_lost_in(*envelope, why);
    undelivered(to, std::move(envelope), std::move(error));
  });
}

void Actor::undelivered(const StrongRefPtr& to, EnvelopePtr envelope, Error error) {
  if (envelope->responder) return envelope->responder.fail(std::move(error));
  // The actor may end before its hook has had the message.
  auto loss = std::make_unique<UnheardLoss>(*this, to, error);
  Undelivered failure(RefAccess::make<AnyRef>(to), std::move(error), std::move(envelope));
  push_urgent([this, what = std::move(failure), unheard = std::move(loss)]() mutable {
    activity_.begin_method("on_undelivered");
    if (behavior_->on_undelivered(what, context_)) unheard->dismiss();
  });
}

}  // namespace baton::detail
