#include "actors/src/mailbox/stream_senders.hpp"

#include <algorithm>
#include <array>
#include "actors/src/mailbox/mailbox.hpp"
#include "serialization/src/frame.hpp"

namespace baton::detail::channels {
namespace {

constexpr std::array kSenderNames{"channel", "oneshot", "watch", "broadcast", "work queue"};

}  // namespace

std::string sender_name(Kind kind) { return kSenderNames.at(static_cast<std::size_t>(kind)); }

std::string receiver_name(Kind kind) { return sender_name(kind) + " receiver"; }

bool is_sender(const Profile& profile) {
  return profile.is_channel() && std::ranges::count(kSenderNames, profile.name) != 0;
}

std::vector<StrongRefPtr> senders_in(FunctionRef<void(Writer)> write) {
  OutFrame frame;
  try {
    write(frame.payload());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): those so far still count.
  }
  auto senders = strong_refs_in(frame);
  std::erase_if(senders, [](const auto& each) { return !is_sender(each->target()->profile()); });
  return senders;
}

std::vector<StrongRefPtr> senders_in(Envelope& envelope) {
  return senders_in([&](const Writer& writer) { envelope.write(writer); });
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

void report_replaced(const std::vector<StrongRefPtr>& senders, ActorId holder) {
  if (holder.number == Mailbox::kHosted) holder.number = 0;
  for (const auto& sender : senders) {
    if (sender->target()->inherited()) continue;
    sender->target()->obey(
        {.order = Command::Order::news,
         .news = {.kind = StreamNews::Kind::replaced, .who = holder, .sender = sender}});
  }
}

}  // namespace baton::detail::channels
