#include "actors/src/actor/failing_senders.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "actors/src/actor/actor.hpp"
#include "actors/src/channels/ends.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/remote/proxy.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "serialization/src/frame.hpp"

namespace baton::detail::channels {
namespace {

NodeRecord& record_of(const Core& core) { return core.transport().self()->pool().record(); }

void report_loss(const StrongRefPtr& sender, const Target* holder, std::string_view what_happened) {
  if (sender->target()->inherited()) return;
  Target& channel = *sender->target();
  EndedNode own = EndedNode::of(*channel.core().transport().self());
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

bool is_sender(const Profile& profile) {
  if (profile.is_actor || profile.on_worker) return false;
  return std::ranges::any_of(std::array{Kind::channel, Kind::oneshot, Kind::watch, Kind::broadcast},
                             [&](Kind kind) { return profile.name == sender_name(kind); });
}

std::vector<StrongRefPtr> senders_in(FunctionRef<void(Writer)> write) {
  OutFrame frame;
  try {
    write(frame.payload());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): those so far still count.
  }
  std::vector<StrongRefPtr> senders;
  for (const auto& reference : frame.table().references) {
    auto strong_ref = std::dynamic_pointer_cast<StrongRef>(reference);
    if (strong_ref && is_sender(strong_ref->target()->profile())) senders.push_back(std::move(strong_ref));
  }
  return senders;
}

std::vector<StrongRefPtr> senders_in(Envelope& envelope) {
  return senders_in([&](const Writer& writer) { envelope.write(writer); });
}

void report_lost_sender(const StrongRefPtr& sender, std::string_view what_happened) {
  report_loss(sender, this_thread.actor, what_happened);
}

void report_all_senders_lost(Core& core, std::string_view what_happened) {
  if (core.inherited()) return;
  for (const auto& mailbox : core.registry().all()) {
    if (!is_sender(mailbox->profile()) || !mailbox->is_referenced()) continue;
    if (const auto strong_ref = mailbox->upgrade()) report_loss(strong_ref, nullptr, what_happened);
  }
  for (const auto& proxy : core.remotes().all_proxies()) {
    if (!proxy || !is_sender(proxy->profile()) || !proxy->prepare_export(true).token) continue;
    report_loss(proxy->strong_ref(), nullptr, what_happened);
  }
}

void report_sender_undelivered(const StrongRefPtr& sender, std::string text) {
  if (sender->target()->inherited()) return;
  sender->target()->obey({.order = Command::Order::news,
                          .news = {.kind = StreamNews::Kind::loss,
                                   .is_final = true,
                                   .text = std::move(text),
                                   .sender = sender}});
}

void report_senders_lost_in(Envelope& envelope, const Error& why) {
  for (const auto& sender : senders_in(envelope)) {
    report_sender_undelivered(sender,
                              "a sender was in a message that was never handled: " + why.message());
  }
}

void report_lost_item(Target& to, const Error& why) {
  to.obey({.order = Command::Order::news,
           .news = {.kind = StreamNews::Kind::loss,
                    .is_final = true,
                    .text = "an item could not be passed on: " + why.message()}});
}

void note_dropped_sender(const StrongRefPtr& sender) noexcept {
  Actor* actor = this_thread.actor;
  if (actor == nullptr || !sender || actor->inherited()) return;
  const auto failure = actor->failure();
  const bool is_dropping = actor->dropping() != Dropping::none;
  if (!failure && !is_dropping && !actor->senders_in_hand().is_unwinding()) return;
  if (!is_sender(sender->target()->profile())) return;
  if (failure) return report_loss(sender, actor, to_string(*failure));
  if (is_dropping) return report_loss(sender, actor, describe(actor->dropping()));
  actor->senders_in_hand().keep_unwound(sender);
}

void release_unwound_senders() noexcept {
  if (this_thread.actor != nullptr) this_thread.actor->senders_in_hand().release_unwound();
}

bool SendersInHand::is_unwinding() const noexcept {
  return is_unwinding_ || std::uncaught_exceptions() != 0;
}

void SendersInHand::note(Core& core, Envelope& envelope) {
  auto& in_hand = record_of(core).in_hand;
  std::size_t count = 0;
  for (const auto& reference : envelope.references()) {
    const auto* strong_ref = dynamic_cast<const StrongRef*>(reference.get());
    if (strong_ref == nullptr || count == in_hand.size() || !is_sender(strong_ref->target()->profile())) continue;
    in_hand.at(count++) = in_hand_key(*strong_ref->target());
    has_noted_ = true;
  }
}

void SendersInHand::settle(Core& core, bool has_failed) {
  is_unwinding_ = false;
  const auto unwound = std::exchange(unwound_, {});
  if (has_failed) {
    for (const auto& sender : unwound) note_dropped_sender(sender);
  } else if (std::exchange(has_noted_, false)) {
    for (auto& key : record_of(core).in_hand) key = 0;
  }
}

}  // namespace baton::detail::channels
