#include "actors/src/hosts/berth.hpp"

#include <algorithm>

#include "actors/src/core.hpp"
#include "actors/src/hosts/bridge.hpp"

namespace baton::detail::hosts {

std::shared_ptr<Berth> Berth::create(Bridge& bridge, std::uint64_t handle,
                                     std::shared_ptr<Target> target) {
  auto berth = std::make_shared<Berth>(bridge, handle, std::move(target));
  Target& watched = *berth->target_;
  berth->monitor_ = watched.core().presence().monitor(
      watched.watchable(), [berth] { berth->bridge_->post([berth] { berth->report_down(); }); });
  return berth;
}

Berth::Berth(Bridge& bridge, std::uint64_t handle, std::shared_ptr<Target> target)
    : bridge_(bridge.shared_from_this()),
      handle_(handle),
      target_(std::move(target)),
      mailbox_(dynamic_cast<Mailbox*>(target_.get())) {
  lane_.sender_waiting = 1;
}

Result<bool> Berth::is_busy() const {
  if (target_->is_closed()) return target_->refusal();
  return delivered_ != lane_.taken;
}

void Berth::hold(PinPtr pin) {
  pin_ = std::move(pin);
  ++holds_;
}

void Berth::deliver(Result<EnvelopePtr> message, Responder responder) {
  ++delivered_;
  if (message.is_err()) {
    credit().give_back();
    return give_up(*target_, responder, message.error());
  }
  (*message)->responder = std::move(responder);
  if (mailbox_ == nullptr) return add({.message = *std::move(message)});
  (*message)->credit = credit();
  mailbox_->deliver(*std::move(message));
}

void Berth::drain() {
  add({.call = [this] { target_->obey({.order = Command::Order::drain}); }});
}

void Berth::release(std::uint64_t count) {
  add({.call = [this, count] {
    holds_ -= std::min(holds_, count);
    if (holds_ == 0) pin_.reset();
  }});
}

void Berth::report_holders_lost(std::string why) {
  add({.call = [this, text = std::move(why)] {
    if (holds_ == 0 || target_->profile().is_actor || target_->profile().on_worker) return;
    target_->obey({.order = Command::Order::news,
                   .news = {.kind = StreamNews::Kind::loss, .text = text, .sender = pin_}});
  }});
}

void Berth::close() {
  target_->core().presence().demonitor(target_->watchable(), monitor_);
  release(holds_);
}

void Berth::add(Step step) {
  waiting_.push_back(std::move(step));
  if (waiting_.size() == 1) proceed();
}

void Berth::proceed() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    auto& [message, call] = waiting_.front();
    if (call) {
      call();
      continue;
    }
    const auto sent = courier_.send(*target_, message, shared_from_this());
    if (sent.is_ok() && !*sent) return;
    credit().give_back();
    if (sent.is_err()) give_up(*target_, message->responder, sent.error());
  }
}

// Not by `post`: what has arrived is delivered even if the bridge ends.
void Berth::wake() {
  bridge_->network().timers().soon([self = shared_from_this()] { self->proceed(); });
}

void Berth::post_room() {
  bridge_->post([self = shared_from_this()] { self->report_taken(); });
}

void Berth::report_taken() {
  lane_.sender_waiting = 1;
  const std::uint32_t taken = lane_.taken;
  const std::uint32_t count = taken - std::exchange(reported_, taken);
  if (count == 0 || is_down_) return;
  bridge_->notify([&](schema::Notice::Builder notice) {
    auto group = notice.initTaken();
    group.setHandle(handle_);
    group.setCount(count);
  });
}

void Berth::report_down() {
  is_down_ = true;
  Outgoing news;
  auto down = news.frame.root().initDown();
  down.setActor(handle_);
  write_reason(down.initReason(), target_->down().reason);
  bridge_->send(news);
}

}  // namespace baton::detail::hosts
