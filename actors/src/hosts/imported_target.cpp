#include "actors/src/hosts/imported_target.hpp"

#include <algorithm>

#include "actors/src/hosts/bridge.hpp"

namespace baton::detail::hosts {
namespace {

/// Under `drop_oldest`, how far a sender may run ahead of the network thread, which does the
/// dropping.
constexpr std::uint32_t kLead = 1024;

}  // namespace

std::shared_ptr<ImportedTarget> ImportedTarget::create(Bridge& bridge, std::uint64_t handle,
                                                       Profile profile) {
  profile.id = {};
  auto imported = std::make_shared<ImportedTarget>(bridge, handle, std::move(profile));
  return imported->open().is_ok() ? imported : nullptr;
}

ImportedTarget::ImportedTarget(Bridge& bridge, std::uint64_t handle, Profile profile)
    : Mailbox(bridge.node().messaging, std::move(profile)),
      bridge_(bridge.share()),
      handle_(handle) {}

Result<bool> ImportedTarget::try_send(EnvelopeOffer offered) {
  if (is_closed()) return refusal();
  const auto capacity = profile().capacity;
  const auto limit = profile().overflow == Overflow::drop_oldest ? 2 * capacity + kLead
                                                                 : capacity + offered->extra_room;
  if (untaken_ >= limit) return false;
  auto message = BATON_TRY(pack(*offered));
  for (auto count = untaken_.load(); count < limit;) {
    if (!untaken_.compare_exchange_weak(count, count + 1)) continue;
    message->counted = true;
    post(std::move(message), *offered);
    return true;
  }
  return false;
}

void ImportedTarget::deliver(EnvelopePtr envelope) {
  if (is_closed()) return give_up(*envelope, refusal());
  auto message = pack(*envelope);
  if (message.is_err()) return hosts::give_up(*this, envelope->responder, message.error());
  (*message)->credit = std::move(envelope->credit);
  // The sender's blocks must not be held here by the time that it has a reply.
  static_cast<void>(envelope->consume([](const Reader& /*message*/) {}));
  post(*std::move(message), *envelope);
}

Result<BridgeFramePtr> ImportedTarget::pack(Envelope& envelope) {
  auto message = BATON_TRY(bridge_->pack(envelope));
  message->frame.header = {
      .type = envelope.type(), .sender = envelope.sender, .kind = schema::Frame::Kind::MESSAGE};
  if (envelope.trace_flow != 0) write_trace_flow(message->frame, envelope);
  return message;
}

void ImportedTarget::post(BridgeFramePtr message, Envelope& envelope) {
  message->to = shared_from_this();
  message->is_unsent_tell = !envelope.responder && profile().counts_losses;
  message->responder = std::move(envelope.responder);
  if (message->responder) count_requests(1);
  bridge_->post([this, posted = std::move(message)]() mutable { on_posted(std::move(posted)); });
}

void ImportedTarget::obey(Command command) {
  anticipate(command.order);
  auto order = std::make_unique<BridgeFrame>();
  order->to = shared_from_this();
  order->responder = std::move(command.responder);
  if (order->responder) count_requests(1);
  write_order(order->frame, handle_, command.order, command.news);
  if (const auto payload = payload_of(command)) payload->write(order->frame.payload());
  bridge_->post([this, what = command.order, posted = std::move(order)] {
    if (has_ended()) return;
    if (what == Command::Order::drain) flush();
    bridge_->send(*posted, handle_);
  });
}

void ImportedTarget::withdraw_ask(AskId ask) {
  bridge_->post([this, keep = self(), ask] { on_withdrawn(ask); });
}

void ImportedTarget::on_withdrawn(AskId ask) {
  const auto unsent = std::ranges::find_if(backlog_, [&](const BridgeFramePtr& message) {
    return message->responder.is_withdrawn_by(ask);
  });
  if (unsent != backlog_.end()) {
    auto message = std::move(*unsent);
    backlog_.erase(unsent);
    return drop(std::move(message), cancelled_error());
  }
  // The other host will count it as taken, which must not be put down to a tell that is ahead.
  const auto sent = std::ranges::find(in_flight_, ask, &InFlight::ask);
  if (sent != in_flight_.end()) std::rotate(in_flight_.begin(), sent, sent + 1);
  bridge_->withdraw_ask(ask);
}

MailboxStatus ImportedTarget::status(bool recheck) {
  auto status = Mailbox::status(recheck);
  status.kind = MailboxStatus::Kind::imported;
  status.expects_replies = requests_ != 0;
  return status;
}

StrongRefPtr ImportedTarget::hold() {
  auto held = strong_ref(new_token());
  ++holds_;
  return held;
}

void ImportedTarget::on_unreferenced() {
  // Read first: a hold that is counted here has had its token for longer.
  const std::uint64_t count = holds_;
  if (count == 0 || is_referenced()) return;
  holds_ -= count;
  bridge_->post([this, keep = self(), count] {
    if (has_ended()) return;
    flush();
    bridge_->notify([&](schema::Notice::Builder notice) {
      auto release = notice.initRelease();
      release.setHandle(handle_);
      release.setCount(count);
    });
  });
}

void ImportedTarget::on_posted(BridgeFramePtr message) {
  if (has_ended()) return;
  if (message->responder.is_cancelled()) return drop(std::move(message), cancelled_error());
  backlog_.push_back(std::move(message));
  const auto capacity = profile().capacity;
  if (profile().overflow != Overflow::drop_oldest || in_flight_.size() < capacity) {
    return send_oldest();
  }
  if (backlog_.size() <= capacity) return;
  auto dropped = std::move(backlog_.front());
  backlog_.pop_front();
  runtime().count_dropped();
  drop(std::move(dropped), pushed_out_error());
}

void ImportedTarget::drop(BridgeFramePtr message, Error why) {
  message->is_unsent_tell = false;
  if (message->responder) count_requests(-1);
  message->responder.fail(std::move(why));
  give_back(message->counted);
}

void ImportedTarget::send_oldest() {
  const auto message = std::move(backlog_.front());
  backlog_.pop_front();
  in_flight_.push_back({std::move(message->credit), message->counted,
                        std::exchange(message->is_unsent_tell, false), message->responder.id()});
  bridge_->send(*message, handle_);
}

void ImportedTarget::flush() {
  while (!backlog_.empty()) send_oldest();
}

Result<void> ImportedTarget::on_taken(std::uint32_t count) {
  if (count > in_flight_.size()) return malformed("more messages were taken than sent");
  for (; count != 0; --count) {
    give_back(in_flight_.front().counted);
    in_flight_.pop_front();
  }
  while (!backlog_.empty() && in_flight_.size() < profile().capacity) send_oldest();
  return {};
}

void ImportedTarget::give_back(bool counted) {
  if (!counted) return;
  --untaken_;
  notify_room();
}

void ImportedTarget::report_untaken() {
  for (InFlight& message : in_flight_) {
    if (!message.is_tell) continue;
    runtime().losses().add(profile().name, refusal().message(), std::move(message.credit));
  }
}

void ImportedTarget::finish(Reason reason) {
  const auto keep = self();
  end(std::move(reason), [&] {
    backlog_.clear();
    in_flight_.clear();
    runtime().losses().flush();
    note_finished();
  });
}

std::shared_ptr<ImportedTarget> ImportedTarget::self() {
  return std::static_pointer_cast<ImportedTarget>(shared_from_this());
}

}  // namespace baton::detail::hosts
