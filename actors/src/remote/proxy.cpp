#include "actors/src/remote/proxy.hpp"

#include <algorithm>
#include <csignal>

#include "actors/src/node/core.hpp"

namespace baton::detail {

std::shared_ptr<Proxy> Proxy::of_ended(Core& core, Profile profile, Reason reason) {
  auto proxy = std::make_shared<Proxy>(core.shared_from_this(), std::move(profile), nullptr);
  proxy->end(std::move(reason));
  return proxy;
}

Proxy::Proxy(std::shared_ptr<Core> core, Profile profile, std::shared_ptr<Peer> host)
    : Target(std::move(core), std::move(profile), CafActor::Kind::proxy), host_(std::move(host)) {}

Proxy::~Proxy() {
  if (inherited()) return;
  flow_.sent = sent_;
  if (bound_) connection_->close_flow(flow_);
  core().remotes().forget(profile().id);
}

Result<void> Proxy::bind() {
  const std::scoped_lock lock(bind_mutex_);
  if (bound_) return {};
  const auto peer = host();
  if (!peer) return refusal();
  auto connection = BATON_TRY(core().remotes().connect(peer));
  flow_ = BATON_TRY(connection->open_flow(profile()));
  connection_ = std::move(connection);
  sent_ = flow_.sent;
  taken_ = flow_.shared->taken.load();
  bound_ = true;
  return {};
}

bool Proxy::bind_or_end() {
  if (bound_) return true;
  if (is_closed()) return false;
  const auto bound = bind();
  if (bound.is_err()) end({.cause = Cause::link_lost, .text = bound.error().message()});
  return bound.is_ok();
}

void Proxy::keep_messages_for(std::shared_ptr<Forwarder> keeper) {
  if (bind_or_end()) connection_->keep_messages_for(std::move(keeper));
}

Result<bool> Proxy::try_send(EnvelopeOffer offered) {
  return send(offered, profile().overflow != Overflow::drop_oldest);
}

Result<bool> Proxy::send(EnvelopeOffer offered, bool needs_credit) {
  if (is_closed()) return refusal();
  if (!bound_) [[unlikely]] {
    BATON_TRY(bind());
  }
  Remotes& remotes = core().remotes();
  // Encoding may be costly, so it is not tried again until something has changed.
  const auto epoch = remotes.room_epoch();
  const auto no_room = [&] {
    // The mailbox is the cause now, and not the GPU, so one that refuses can do so.
    if (profile().overflow == Overflow::refuse) offered->gpu_wait.reset();
    return false;
  };
  if (blocked_at_ == epoch) return no_room();

  const auto is_spent = [&](std::uint32_t sent, std::uint32_t taken) {
    // Signed, for another thread's messages may have been taken since `sent` was read.
    return static_cast<std::int32_t>(sent - taken) >=
           std::int64_t{profile().capacity} + offered->extra_room;
  };
  auto sent = sent_.load();
  do {
    if (needs_credit && is_spent(sent, taken_)) {
      const std::uint32_t taken = flow_.shared->taken;
      taken_ = taken;
      if (is_spent(sent, taken)) return no_room();
    }
  } while (!sent_.compare_exchange_weak(sent, sent + 1));

  auto result = connection_->send_message(flow_.index, profile(), offered, blocked_log_);
  if (result.is_ok() && *result) [[likely]] {
    blocked_log_.clear();
    if (profile().is_actor) remotes.expect_progress();
    return true;
  }
  const bool was_last_credit = is_spent(sent_--, taken_);
  if (result.is_ok() && !offered->awaits_gpu()) blocked_at_ = epoch;
  if (was_last_credit) core().transport().retry_soon();  // Another sender may have missed it.
  return result;
}

std::uint32_t Proxy::backlog() {
  if (!bound_) return 0;
  const std::uint32_t taken = flow_.shared->taken;
  return std::max(static_cast<std::int32_t>(sent_ - taken), 0);
}

std::optional<Allocation> Proxy::lacking() { return blocked_log_.lacking(core().timers().now()); }

void Proxy::expect_room() {
  core().remotes().await_room(shared_from_this());
  if (bound_) flow_.shared->sender_waiting = 1;
}

void Proxy::expect_much_room() {
  core().remotes().await_room(shared_from_this());
  // Whoever is waiting already keeps its count.
  std::uint32_t nobody = 0;
  if (bound_)
    flow_.shared->sender_waiting.compare_exchange_strong(nobody, (profile().capacity + 1) / 2);
}

bool Proxy::is_behind_gpu() const { return bound_ && connection_->awaits_gpu(); }

void Proxy::obey(Command command) {
  if (command.order == Command::Order::kill) {
    killed_ = true;
    if (core().remotes().kill_process_of(profile().id, Cause::killed)) return;
  }
  if (!bind_or_end()) return;
  anticipate(command.order);
  connection_->post_command(profile().id.number, std::move(command));
}

void Proxy::prepare_watch() { bind_or_end(); }

std::shared_ptr<Peer> Proxy::host() {
  const std::scoped_lock lock(state_mutex_);
  return host_;
}

Reason Proxy::interpret(Reason reason) const {
  const bool unexplained =
      reason.cause == Cause::link_lost || (reason.cause == Cause::signal && reason.code == SIGKILL);
  return killed_ && unexplained ? Reason{.cause = Cause::killed} : std::move(reason);
}

void Proxy::end(Reason reason) {
  Target::end(interpret(std::move(reason)), [&] {
    std::shared_ptr<Peer> host;
    const std::scoped_lock lock(state_mutex_);
    host.swap(host_);
  });
}

StallCheck::Progress Proxy::check_progress(std::chrono::nanoseconds interval) {
  if (bound_ && profile().is_actor && !is_closed()) {
    const std::uint32_t finished = flow_.shared->finished();
    if (finished != sent_) return stall_check_.check(*this, finished, interval);
  }
  stall_check_.note_idle();
  return StallCheck::Progress::idle;
}

}  // namespace baton::detail
