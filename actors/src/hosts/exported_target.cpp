#include "actors/src/hosts/exported_target.hpp"

#include <algorithm>

#include "actors/src/hosts/bridge.hpp"

namespace baton::detail::hosts {

std::shared_ptr<ExportedTarget> ExportedTarget::create(Bridge& bridge, std::uint64_t handle,
                                                       std::shared_ptr<Target> target) {
  auto exported = std::make_shared<ExportedTarget>(bridge, handle, std::move(target));
  Target& watched = *exported->target_;
  exported->monitor_ = watched.runtime().monitors().monitor(watched.watchable(), [exported] {
    exported->bridge_->post([exported] { exported->report_down(); });
  });
  return exported;
}

ExportedTarget::ExportedTarget(Bridge& bridge, std::uint64_t handle, std::shared_ptr<Target> target)
    : bridge_(bridge.share()),
      handle_(handle),
      target_(std::move(target)),
      mailbox_(dynamic_cast<Mailbox*>(target_.get())) {
  flow_.sender_waiting = 1;
}

Result<bool> ExportedTarget::is_busy() const {
  if (target_->is_closed()) return target_->refusal();
  return delivered_ != flow_.taken;
}

void ExportedTarget::hold(StrongRefPtr strong) {
  strong_ref_ = std::move(strong);
  ++holds_;
}

void ExportedTarget::deliver(Result<EnvelopePtr> message, Responder responder) {
  ++delivered_;
  if (responder.is_cancelled()) message = cancelled_error();  // While its tensors were crossing.
  if (message.is_err()) {
    credit().give_back();
    return give_up(*target_, responder, message.error());
  }
  (*message)->responder = std::move(responder);
  if (mailbox_ == nullptr) return add(MailPtr(*std::move(message)));
  (*message)->credit = credit();
  mailbox_->deliver(*std::move(message));
}

void ExportedTarget::withdraw_ask(AskId ask) {
  auto waiting = waiting_.pop_withdrawn(ask);
  if (!waiting) return target_->withdraw_ask(ask);
  credit().give_back();
  drop_cancelled(std::move(waiting));
  proceed();
}

void ExportedTarget::drain() {
  add([this] { target_->obey({.order = Command::Order::drain}); });
}

void ExportedTarget::release(std::uint64_t count) {
  add([this, count] {
    holds_ -= std::min(holds_, count);
    if (holds_ == 0) strong_ref_.reset();
  });
}

void ExportedTarget::report_holders_lost(std::string why) {
  add([this, text = std::move(why)] {
    if (holds_ == 0 || !target_->profile().is_channel()) return;
    target_->obey({.order = Command::Order::news,
                   .news = {.kind = StreamNews::Kind::loss, .text = text, .sender = strong_ref_}});
  });
}

void ExportedTarget::close() {
  target_->runtime().monitors().demonitor(target_->watchable(), monitor_);
  release(holds_);
}

void ExportedTarget::add(MailPtr mail) {
  const bool is_first = waiting_.empty();
  waiting_.push(std::move(mail));
  if (is_first) proceed();
}

void ExportedTarget::proceed() {
  while (const auto sent = waiting_.send_next(*target_, shared_from_this())) {
    credit().give_back();
    if (sent->error) give_up(*target_, sent->envelope->responder, *sent->error);
  }
}

// Not by `post`: what has arrived is delivered even if the bridge ends.
void ExportedTarget::wake() {
  bridge_->network().timers().soon([self = shared_from_this()] { self->proceed(); });
}

void ExportedTarget::post_room() {
  bridge_->post([self = shared_from_this()] { self->report_taken(); });
}

void ExportedTarget::report_taken() {
  flow_.sender_waiting = 1;
  const std::uint32_t taken = flow_.taken;
  const std::uint32_t count = taken - std::exchange(reported_, taken);
  if (count == 0 || is_down_) return;
  bridge_->notify([&](schema::Notice::Builder notice) {
    auto group = notice.initTaken();
    group.setHandle(handle_);
    group.setCount(count);
  });
}

void ExportedTarget::report_down() {
  is_down_ = true;
  BridgeFrame news;
  write_down(news.frame, handle_, target_->down().reason);
  bridge_->send(news);
}

}  // namespace baton::detail::hosts
