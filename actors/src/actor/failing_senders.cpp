#include "actors/src/actor/failing_senders.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/lost_senders.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::channels {
namespace {

NodeRecord& record_of(const Runtime& runtime) {
  return runtime.transport().self()->pool().record();
}

void report_loss(const StrongRefPtr& sender, const Target* holder, std::string_view what_happened) {
  if (sender->target()->inherited()) return;
  Target& channel = *sender->target();
  EndedNode own = EndedNode::of(*channel.runtime().transport().self());
  if (holder != nullptr) own.name = holder->profile().name;
  channel.obey({.order = Command::Order::news,
                .news = {.kind = StreamNews::Kind::loss,
                         .who = holder != nullptr ? holder->profile().id : ActorId{.node = own.id},
                         .is_final = std::ranges::count(own.in_hand, in_hand_key(channel)) != 0,
                         .text = fmt::format("a sender was lost with {}, which {}", describe(own),
                                             what_happened),
                         .sender = sender}});
}

}  // namespace

std::string describe(Dropping dropping) {
  if (dropping == Dropping::restarted) return "was restarted";
  // With the words of a cut wait, by which a reader that is ending too is excused.
  return cut_error("a handler of its own").message();
}

void report_lost_sender(const StrongRefPtr& sender, std::string_view what_happened) {
  report_loss(sender, Actor::current(), what_happened);
}

void report_all_senders_lost(Messaging& messaging, std::span<const std::shared_ptr<Target>> proxies,
                             std::string_view what_happened) {
  for (const auto& mailbox : messaging.registry.all()) {
    if (!is_sender(mailbox->profile()) || !mailbox->is_referenced()) continue;
    if (const auto strong = mailbox->upgrade()) report_loss(strong, nullptr, what_happened);
  }
  for (const auto& proxy : proxies) {
    if (!is_sender(proxy->profile()) || !proxy->prepare_export(true).token) continue;
    report_loss(proxy->strong_ref(), nullptr, what_happened);
  }
}

void note_dropped_sender(const StrongRefPtr& sender) noexcept {
  Actor* actor = Actor::current();
  if (actor == nullptr || !sender || actor->inherited()) return;
  const auto failure = actor->failure();
  const bool is_dropping = actor->dropping() != Dropping::none;
  if (!failure && !is_dropping && !actor->senders_in_hand().is_unwinding()) return;
  if (!is_sender(sender->target()->profile())) return;
  if (failure) return report_loss(sender, actor, to_string(*failure));
  if (is_dropping) return report_loss(sender, actor, describe(actor->dropping()));
  actor->senders_in_hand().keep_unwound(sender);
}

bool SendersInHand::is_unwinding() const noexcept {
  return is_unwinding_ || std::uncaught_exceptions() != 0;
}

void SendersInHand::note(Runtime& runtime, Envelope& envelope) {
  auto& in_hand = record_of(runtime).in_hand;
  std::size_t count = 0;
  for (const auto& reference : envelope.references()) {
    const auto* strong = dynamic_cast<const StrongRef*>(reference.get());
    if (strong == nullptr || count == in_hand.size() || !is_sender(strong->target()->profile()))
      continue;
    in_hand.at(count++) = in_hand_key(*strong->target());
    has_noted_ = true;
  }
}

void SendersInHand::settle(Runtime& runtime, bool has_failed) {
  is_unwinding_ = false;
  const auto unwound = std::exchange(unwound_, {});
  if (has_failed) {
    for (const auto& sender : unwound) note_dropped_sender(sender);
  } else if (std::exchange(has_noted_, false)) {
    for (auto& key : record_of(runtime).in_hand) key = 0;
  }
}

}  // namespace baton::detail::channels
