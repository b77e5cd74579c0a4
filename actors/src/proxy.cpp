#include "actors/src/proxy.hpp"

#include <fmt/core.h>

#include <csignal>

#include "actors/src/actor.hpp"
#include "actors/src/core.hpp"

namespace baton::detail {

std::shared_ptr<Proxy> Proxy::of_ended(Core& core, Profile profile, Reason reason) {
  auto proxy = std::make_shared<Proxy>(core.shared_from_this(), std::move(profile), nullptr);
  proxy->end(std::move(reason));
  return proxy;
}

Proxy::Proxy(std::shared_ptr<Core> core, Profile profile, std::shared_ptr<Peer> host)
    : Target(std::move(core), std::move(profile), Presence::Kind::proxy), host_(std::move(host)) {}

Proxy::~Proxy() {
  if (inherited()) return;
  lane_.sent = sent_;
  if (bound_) connection_->close_lane(lane_);
  core().remotes().forget(profile().id);
}

Result<void> Proxy::bind() {
  const std::scoped_lock lock(bind_mutex_);
  if (bound_) return {};
  const auto peer = host();
  if (!peer) return refusal();
  auto connection = BATON_TRY(core().remotes().connect(peer));
  lane_ = BATON_TRY(connection->open_lane(profile()));
  connection_ = std::move(connection);
  sent_ = lane_.sent;
  taken_ = lane_.shared->taken.load();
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

Result<bool> Proxy::try_send(Letter letter) {
  return send(letter, profile().overflow != Overflow::drop_oldest);
}

Result<bool> Proxy::send(Letter letter, bool needs_credit) {
  if (is_closed()) return refusal();
  if (!bound_) [[unlikely]] {
    BATON_TRY(bind());
  }
  Remotes& remotes = core().remotes();
  // Encoding may be costly, so it is not tried again until something has changed.
  const auto epoch = remotes.room_epoch();
  const auto no_room = [&] {
    // The mailbox is the cause now, and not the GPU, so one that refuses can do so.
    if (profile().overflow == Overflow::refuse) letter->clearance.reset();
    return false;
  };
  if (blocked_at_ == epoch) return no_room();

  const auto is_spent = [&](std::uint32_t sent, std::uint32_t taken) {
    // Signed, for another thread's messages may have been taken since `sent` was read.
    return static_cast<std::int32_t>(sent - taken) >= static_cast<std::int32_t>(profile().capacity);
  };
  auto sent = sent_.load();
  do {
    if (needs_credit && is_spent(sent, taken_)) {
      const std::uint32_t taken = lane_.shared->taken;
      taken_ = taken;
      if (is_spent(sent, taken)) return no_room();
    }
  } while (!sent_.compare_exchange_weak(sent, sent + 1));

  auto result = connection_->send_message(lane_.index, profile(), letter);
  if (result.is_ok() && *result) [[likely]] {
    if (profile().is_actor) remotes.expect_progress();
    return true;
  }
  const bool was_last_credit = is_spent(sent_--, taken_);
  if (result.is_ok() && !letter->awaits_gpu()) blocked_at_ = epoch;
  if (was_last_credit) core().transport().retry_soon();  // Another sender may have missed it.
  return result;
}

void Proxy::expect_room() {
  core().remotes().await_room(shared_from_this());
  if (bound_) lane_.shared->sender_waiting = 1;
}

void Proxy::expect_much_room() {
  core().remotes().await_room(shared_from_this());
  // Whoever is waiting already keeps its count.
  std::uint32_t nobody = 0;
  if (bound_)
    lane_.shared->sender_waiting.compare_exchange_strong(nobody, (profile().capacity + 1) / 2);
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

void Proxy::report_stalls_to(std::weak_ptr<Actor> monitor) {
  const std::scoped_lock lock(state_mutex_);
  std::erase_if(stall_monitors_, [&](const auto& entry) {
    return entry.expired() || (!entry.owner_before(monitor) && !monitor.owner_before(entry));
  });
  stall_monitors_.push_back(std::move(monitor));
}

Proxy::Progress Proxy::check_progress(std::chrono::nanoseconds interval) {
  if (!bound_ || !profile().is_actor || is_closed()) return Progress::idle;
  const std::uint32_t finished = lane_.shared->finished();
  const bool moved = std::exchange(finished_at_check_, finished) != finished;
  if (moved || finished == sent_) checks_without_progress_ = 0;
  if (finished == sent_) return Progress::idle;
  // Checks are counted, and not time, so that this node's own pause is not blamed on another.
  if (checks_without_progress_ == kChecksPerStall) report_stall(interval * kChecksPerStall);
  if (checks_without_progress_ <= kChecksPerStall) ++checks_without_progress_;
  return checks_without_progress_ > kChecksPerStall ? Progress::stalled : Progress::busy;
}

void Proxy::report_stall(std::chrono::nanoseconds duration) {
  core().log(
      LogLevel::warning,
      fmt::format("{} has stalled: it has finished no message for {:.3g} s",
                  in_quotes(profile().name), std::chrono::duration<double>(duration).count()));
  std::unique_lock lock(state_mutex_);
  const auto monitors = stall_monitors_;
  lock.unlock();
  for (const auto& entry : monitors) {
    if (const auto actor = entry.lock())
      actor->notify_stalled({profile().identity(), profile().name, duration});
  }
}

}  // namespace baton::detail
