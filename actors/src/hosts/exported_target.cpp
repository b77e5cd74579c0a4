#include "actors/src/hosts/exported_target.hpp"

#include <algorithm>

#include "actors/src/node/core.hpp"
#include "actors/src/hosts/bridge.hpp"

namespace baton::detail::hosts {

std::shared_ptr<ExportedTarget> ExportedTarget::create(Bridge& bridge, std::uint64_t handle,
                                     std::shared_ptr<Target> target) {
  auto exported = std::make_shared<ExportedTarget>(bridge, handle, std::move(target));
  Target& watched = *exported->target_;
  exported->monitor_ = watched.core().caf_actor().monitor(
      watched.watchable(), [exported] { exported->bridge_->post([exported] { exported->report_down(); }); });
  return exported;
}

ExportedTarget::ExportedTarget(Bridge& bridge, std::uint64_t handle, std::shared_ptr<Target> target)
    : bridge_(bridge.shared_from_this()),
      handle_(handle),
      target_(std::move(target)),
      mailbox_(dynamic_cast<Mailbox*>(target_.get())) {
  flow_.sender_waiting = 1;
}

Result<bool> ExportedTarget::is_busy() const {
  if (target_->is_closed()) return target_->refusal();
  return delivered_ != flow_.taken;
}

void ExportedTarget::hold(StrongRefPtr strong_ref) {
  strong_ref_ = std::move(strong_ref);
  ++holds_;
}

void ExportedTarget::deliver(Result<EnvelopePtr> message, Responder responder) {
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

void ExportedTarget::drain() {
  add({.call = [this] { target_->obey({.order = Command::Order::drain}); }});
}

void ExportedTarget::release(std::uint64_t count) {
  add({.call = [this, count] {
    holds_ -= std::min(holds_, count);
    if (holds_ == 0) strong_ref_.reset();
  }});
}

void ExportedTarget::report_holders_lost(std::string why) {
  add({.call = [this, text = std::move(why)] {
    if (holds_ == 0 || target_->profile().is_actor || target_->profile().on_worker) return;
    target_->obey({.order = Command::Order::news,
                   .news = {.kind = StreamNews::Kind::loss, .text = text, .sender = strong_ref_}});
  }});
}

void ExportedTarget::close() {
  target_->core().caf_actor().demonitor(target_->watchable(), monitor_);
  release(holds_);
}

void ExportedTarget::add(Step step) {
  waiting_.push_back(std::move(step));
  if (waiting_.size() == 1) proceed();
}

void ExportedTarget::proceed() {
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
  auto down = news.frame.root().initDown();
  down.setActor(handle_);
  write_reason(down.initReason(), target_->down().reason);
  bridge_->send(news);
}

}  // namespace baton::detail::hosts
