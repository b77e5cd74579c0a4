#include "baton/detail/sending.hpp"

#include <fmt/core.h>

#include "actors/src/actor/actor.hpp"
#include "actors/src/actor/call_line.hpp"
#include "actors/src/mailbox/trace_events.hpp"
#include "baton/actor.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/ref.hpp"

namespace baton::detail {
namespace {

Result<bool> attempt(Target& target, EnvelopeOffer offered) {
  Actor* actor = Actor::current();
  if (actor == nullptr) {
    if (this_thread.worker_of == nullptr) target.runtime().scheduler().user_threads().note_call();
    return CallLine::try_send_in_turn(target, offered, false);
  }
  if (actor->is_behind_with(target)) return false;
  return actor->offer(target, offered);
}

[[gnu::noinline]] Scheduler::Woke await_room(Target& target, Deadline deadline,
                                             FunctionRef<bool()> is_over) {
  // Waking for each free place would cost the receiver more than its messages do. So for this long,
  // the sender to a deep mailbox keeps out of its way until it is half empty.
  constexpr std::chrono::milliseconds kPatience{2};
  constexpr std::uint32_t kDeep = 32;
  Scheduler& scheduler = target.runtime().scheduler();
  Waiting waiting;
  const auto wait = [&](Deadline until, Haste haste) {
    const auto check = [&](bool last) {
      if (last) waiting.begin(Wait::Kind::room, target);
      if (last) haste == Haste::patient ? target.expect_much_room() : target.expect_room();
      return is_over();
    };
    return scheduler.wait(target.room(), until, check, haste);
  };
  const auto soon = Clock::now() + kPatience;
  if (target.profile().capacity >= kDeep && soon < deadline && !scheduler.is_manual()) {
    const auto woke = wait(soon, Haste::patient);
    if (woke != Scheduler::Woke::timed_out) return woke;
  }
  return wait(deadline, Haste::eager);
}

[[gnu::noinline]] std::string describe_obstacle(Target& target, const Envelope& offered) {
  const auto name = in_quotes(target.profile().name);
  if (offered.awaits_gpu()) return "the GPU work on a message to " + name;
  const auto shortage = LongWait::is_timeout_final() ? target.describe_shortage() : "";
  if (shortage.empty()) return "room in " + name;
  return fmt::format("room for a message to {}, of {}", name, shortage);
}

Result<void> send_by(Target& target, EnvelopeOffer offered, bool may_wait,
                     FunctionRef<Deadline()> deadline) {
  if (tracing::is_recording()) [[unlikely]] {
    tracing::record_send(target, *offered);
  }
  auto sent = attempt(target, offered);
  const auto is_over = [&] { return sent.is_err() || *sent || target.refuses(*offered); };
  if (may_wait && !is_over()) {
    const auto woke = await_room(target, deadline(), [&] {
      sent = attempt(target, offered);
      return is_over();
    });
    if (woke != Scheduler::Woke::ready) {
      return wait_error(woke, describe_obstacle(target, *offered), "use Context::tell");
    }
  }
  if (sent.is_err()) return std::move(sent).error();
  if (*sent) return {};
  return offered->awaits_gpu() ? offered->gpu_wait->not_ready_error() : target.full_error();
}

void order(const StrongRefPtr& strong, Command::Order what) {
  const auto target = usable(strong);
  if (target.is_err()) return;
  if (what == Command::Order::drain && (*target)->call_lines().uses != 0) {
    return CallLine::drain_in_turn(**target);
  }
  (*target)->obey({.order = what});
  // A supervised actor that stops itself takes no more while the order goes round by its parent.
  Actor* actor = Actor::current();
  if (what == Command::Order::stop && actor != nullptr && actor->is_supervised_as(**target)) {
    actor->obey({.order = what});
  }
}

const Profile& profile_of(const StrongRefPtr& strong) {
  return strong ? strong->target()->profile() : made_once([] { return Profile{}; });
}

}  // namespace

[[gnu::flatten]] Result<void> send(const StrongRefPtr& to, EnvelopeOffer offered, Timeout timeout) {
  Target& target = *BATON_TRY(usable(to));
  return send_by(target, offered, timeout.length().count() != 0,
                 [&] { return target.runtime().timers().deadline_after(timeout); });
}

[[gnu::flatten]] std::shared_ptr<ReplySlot> request(const StrongRefPtr& to, EnvelopeOffer offered,
                                                    Timeout timeout, bool wait_for_room) {
  if (auto target = usable(to); target.is_err())
    return ReplySlot::failed(std::move(target).error());
  Target& target = *to->target();
  const auto deadline = target.runtime().timers().deadline_after(timeout);
  auto slot = ReplySlot::make(to->target(), deadline);
  offered->responder = ReplySlot::open_ask(slot);
  if (wait_for_room && this_thread.worker_of != nullptr && this_thread.actor != nullptr) {
    Actor::current()->post(to, offered);
  } else if (auto sent = send_by(target, offered, wait_for_room, [&] { return deadline; }); !sent) {
    offered->responder.fail(std::move(sent).error());
  }
  return slot;
}

std::shared_ptr<ReplySlot> failed_reply(Error error) { return ReplySlot::failed(std::move(error)); }

std::shared_ptr<Target> downgrade(const StrongRefPtr& strong) {
  return strong ? strong->target() : nullptr;
}

StrongRefPtr upgrade(const std::shared_ptr<Target>& target) {
  if (!target) return nullptr;
  if (!target->inherited()) return target->upgrade();
  auto strong = target->messaging().hooks.replacement_for(*target, {}).unwrap_or(nullptr);
  return strong && !strong->target()->is_closed() ? strong : nullptr;
}

void write_strong_ref(const Writer& writer, const StrongRefPtr& strong) {
  if (auto target = usable(strong); target.is_err()) return writer.fail(std::move(target).error());
  writer.reference(strong);
}

Result<StrongRefPtr> read_strong_ref(const Reader& reader) {
  auto strong = std::dynamic_pointer_cast<StrongRef>(BATON_TRY(reader.reference()));
  if (!strong) return reader.error(ErrorKind::type_mismatch, "expected a ref, found a WeakRef");
  return strong;
}

void write_target(const Writer& writer, const std::shared_ptr<Target>& target) {
  if (!target) return;
  if (!target->inherited()) return writer.reference(target);
  auto proxy = target->messaging().hooks.proxy_for(*target);
  if (proxy.is_err()) return writer.fail(std::move(proxy).error());
  writer.reference(*proxy);
}

Result<std::shared_ptr<Target>> read_target(const Reader& reader) {
  if (reader.kind() == WireKind::none) return nullptr;
  const auto attachment = BATON_TRY(reader.reference());
  if (const auto* strong = dynamic_cast<const StrongRef*>(attachment.get()))
    return strong->target();
  return std::static_pointer_cast<Target>(attachment);
}

}  // namespace baton::detail

namespace baton {

bool may_block() noexcept { return detail::this_thread.worker_of == nullptr; }

ActorId AnyRef::id() const { return detail::profile_of(strong_ref_).identity(); }

const std::string& AnyRef::name() const { return detail::profile_of(strong_ref_).name; }

void AnyRef::drain() const { detail::order(strong_ref_, detail::Command::Order::drain); }

void AnyRef::stop() const { detail::order(strong_ref_, detail::Command::Order::stop); }

void AnyRef::kill() const { detail::order(strong_ref_, detail::Command::Order::kill); }

Result<Reason> AnyRef::join(Timeout timeout) const {
  detail::Target& target = *BATON_TRY(detail::usable(strong_ref_));
  static_cast<void>(target.watchable());
  detail::Runtime& runtime = target.runtime();
  detail::Waiting waiting;
  waiting.begin(detail::Wait::Kind::end, target);
  const auto woke =
      runtime.scheduler().stand_by(target.ended(), runtime.timers().deadline_after(timeout),
                                   [&](bool /*last*/) { return target.has_ended(); });
  if (target.has_ended()) return target.down().reason;
  return detail::wait_error(woke, "the end of " + detail::in_quotes(name()),
                            "use Context::monitor");
}

}  // namespace baton
