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
  if (dropping == Dropping::cancelled) return "had its request cancelled";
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
  if (!failure && actor->is_on_handler_thread()) return;  // Its own thread drops what has failed.
  const bool is_dropping = !failure && actor->dropping() != Dropping::none;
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
  noted_.clear();
  for (const auto& reference : envelope.references()) {
    const auto* strong = dynamic_cast<const StrongRef*>(reference.get());
    if (strong == nullptr || !is_sender(strong->target()->profile())) continue;
    noted_.push_back(in_hand_key(*strong->target()));
  }
  if (!noted_.empty()) publish(runtime);
}

std::vector<std::uint64_t> SendersInHand::keep() {
  kept_.insert(kept_.end(), noted_.begin(), noted_.end());
  return std::exchange(noted_, {});
}

void SendersInHand::forget(Runtime& runtime, const std::vector<std::uint64_t>& keys) {
  for (const std::uint64_t key : keys) kept_.erase(std::ranges::find(kept_, key));
  if (!keys.empty()) publish(runtime);
}

void SendersInHand::publish(Runtime& runtime) const {
  std::size_t index = 0;
  for (auto& key : record_of(runtime).in_hand) {
    const std::size_t past_kept = index - kept_.size();
    if (index < kept_.size()) {
      key = kept_[index];
    } else {
      key = past_kept < noted_.size() ? noted_[past_kept] : 0;
    }
    ++index;
  }
}

void SendersInHand::settle(Runtime& runtime, bool has_failed) {
  is_unwinding_ = false;
  const auto unwound = std::exchange(unwound_, {});
  if (has_failed) {
    for (const auto& sender : unwound) note_dropped_sender(sender);
  } else if (!noted_.empty()) {
    noted_.clear();
    publish(runtime);
  }
}

}  // namespace baton::detail::channels
