#include "actors/src/remote/proxy.hpp"

#include <algorithm>
#include <csignal>

#include "actors/src/mailbox/trace_events.hpp"
#include "actors/src/memory/pools.hpp"

namespace baton::detail {

std::shared_ptr<Proxy> Proxy::of_ended(Remotes& remotes, Profile profile, Reason reason) {
  auto proxy = std::make_shared<Proxy>(remotes, std::move(profile), nullptr);
  proxy->end(std::move(reason));
  return proxy;
}

Proxy::Proxy(Remotes& remotes, Profile profile, std::shared_ptr<Peer> host)
    : Target(remotes.messaging(), std::move(profile), CafActor::Kind::proxy),
      remotes_(remotes),
      host_(std::move(host)) {}

Proxy::~Proxy() {
  if (inherited()) return;
  flow_.sent = sent_;
  if (bound_) connection_->close_flow(flow_);
  remotes_.forget(profile().id);
}

[[gnu::noinline]] Result<void> Proxy::bind() {
  const std::scoped_lock lock(bind_mutex_);
  if (bound_) return {};
  const auto peer = host();
  if (!peer) return refusal();
  auto connection = BATON_TRY(remotes_.connect(peer));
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

[[gnu::flatten]] Result<bool> Proxy::send(EnvelopeOffer offered, bool needs_credit) {
  if (is_closed()) return refusal();
  if (!bound_) [[unlikely]] {
    BATON_TRY(bind());
  }

  // Encoding may be costly, so it is not tried again until something has changed.
  const auto epoch = remotes_.room_epoch();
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
    if (profile().is_actor) messaging().stall_check.set();
    return true;
  }
  const bool was_last_credit = is_spent(sent_--, taken_);
  if (result.is_ok() && !offered->awaits_gpu()) blocked_at_ = epoch;
  if (was_last_credit) runtime().transport().retry_soon();  // Another sender may have missed it.
  return result;
}

std::uint32_t Proxy::backlog() {
  if (!bound_) return 0;
  const std::uint32_t taken = flow_.shared->taken;
  return std::max(static_cast<std::int32_t>(sent_ - taken), 0);
}

std::string Proxy::describe_shortage() {
  const auto lacking = blocked_log_.lacking(runtime().timers().now());
  return lacking ? remotes_.pools().describe_shortage_and_holders(*lacking) : "";
}

void Proxy::expect_room() {
  remotes_.await_room(shared_from_this());
  if (bound_) flow_.shared->sender_waiting = 1;
}

void Proxy::expect_much_room() {
  remotes_.await_room(shared_from_this());
  // Whoever is waiting already keeps its count.
  std::uint32_t nobody = 0;
  if (bound_)
    flow_.shared->sender_waiting.compare_exchange_strong(nobody, (profile().capacity + 1) / 2);
}

bool Proxy::is_behind_gpu() const { return bound_ && connection_->awaits_gpu(); }

void Proxy::obey(Command command) {
  if (command.order == Command::Order::kill) {
    killed_ = true;
    if (remotes_.kill_process_of(profile().id, Cause::killed)) return;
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
    if (tracing::is_recording() && this->host()) tracing::record_end(*this, *this->reason());
    std::shared_ptr<Peer> host;
    const std::scoped_lock lock(state_mutex_);
    host.swap(host_);
  });
}

}  // namespace baton::detail
