#include "baton/detail/sending.hpp"

#include <fmt/core.h>

#include "actors/src/actor.hpp"
#include "actors/src/core.hpp"
#include "actors/src/fork/inherited_refs.hpp"
#include "actors/src/gpu/departure.hpp"
#include "actors/src/hangs/full_pool.hpp"
#include "actors/src/proxy.hpp"
#include "actors/src/reply_slot.hpp"
#include "actors/src/this_thread.hpp"
#include "baton/actor.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/ref.hpp"

namespace baton::detail {
namespace {

Result<bool> attempt(Target& target, Letter letter) {
  Actor* actor = this_thread.actor;
  if (actor == nullptr) {
    if (this_thread.worker_of == nullptr) target.core().scheduler().user_threads().note_call();
    return target.try_send(letter);
  }
  if (actor->is_behind_with(target)) return false;
  return actor->offer(target, letter);
}

Scheduler::Woke await_room(Target& target, Deadline deadline, FunctionRef<bool()> is_over) {
  // Waking for each free place would cost the receiver more than its messages do. So for this long,
  // the sender to a deep mailbox keeps out of its way until it is half empty.
  constexpr std::chrono::milliseconds kPatience{2};
  constexpr std::uint32_t kDeep = 32;
  Scheduler& scheduler = target.core().scheduler();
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

std::string describe_obstacle(Target& target, const Envelope& letter) {
  const auto name = in_quotes(target.profile().name);
  if (letter.awaits_gpu()) return "the GPU work on a message to " + name;
  auto* proxy = dynamic_cast<Proxy*>(&target);
  const auto lacking =
      proxy != nullptr && LongWait::is_timeout_final() ? proxy->lacking() : std::nullopt;
  if (!lacking) return "room in " + name;
  return fmt::format("room for a message to {}, of {}: {}", name,
                     describe_shortage(target.core(), *lacking),
                     describe_holders(target.core(), *lacking));
}

Result<void> send_by(Target& target, Letter letter, bool may_wait,
                     FunctionRef<Deadline()> deadline) {
  auto sent = attempt(target, letter);
  const auto is_over = [&] { return sent.is_err() || *sent || target.refuses(*letter); };
  if (may_wait && !is_over()) {
    const auto woke = await_room(target, deadline(), [&] {
      sent = attempt(target, letter);
      return is_over();
    });
    if (woke != Scheduler::Woke::ready) {
      return wait_error(woke, describe_obstacle(target, *letter), "use Context::tell");
    }
  }
  if (sent.is_err()) return std::move(sent).error();
  if (*sent) return {};
  return letter->awaits_gpu() ? not_ready_to_leave(*letter) : target.full_error();
}

void order(const PinPtr& pin, Command::Order what) {
  const auto target = usable(pin);
  if (target.is_err()) return;
  (*target)->obey({.order = what});
  // A supervised actor that stops itself takes no more while the order goes round by its parent.
  Actor* actor = this_thread.actor;
  if (what == Command::Order::stop && actor != nullptr && actor->is_supervised_as(**target)) {
    actor->obey({.order = what});
  }
}

const Profile& profile_of(const PinPtr& pin) {
  return pin ? pin->target()->profile() : made_once([] { return Profile{}; });
}

}  // namespace

Result<void> send(const PinPtr& to, Letter letter, Timeout timeout) {
  Target& target = *BATON_TRY(usable(to));
  return send_by(target, letter, timeout.length().count() != 0,
                 [&] { return target.core().timers().deadline_after(timeout); });
}

std::shared_ptr<ReplySlot> request(const PinPtr& to, Letter letter, Timeout timeout,
                                   bool wait_for_room) {
  if (auto target = usable(to); target.is_err())
    return ReplySlot::failed(std::move(target).error());
  Target& target = *to->target();
  const auto deadline = target.core().timers().deadline_after(timeout);
  auto slot = std::make_shared<ReplySlot>(to->target(), deadline);
  letter->responder = ReplySlot::open_ask(slot);
  if (wait_for_room && this_thread.worker_of != nullptr && this_thread.actor != nullptr) {
    this_thread.actor->post(to, letter);
  } else if (auto sent = send_by(target, letter, wait_for_room, [&] { return deadline; }); !sent) {
    letter->responder.fail(std::move(sent).error());
  }
  return slot;
}

std::shared_ptr<ReplySlot> failed_reply(Error error) { return ReplySlot::failed(std::move(error)); }

std::shared_ptr<Target> downgrade(const PinPtr& pin) { return pin ? pin->target() : nullptr; }

PinPtr upgrade(const std::shared_ptr<Target>& target) {
  if (!target) return nullptr;
  if (!target->inherited()) return target->upgrade();
  auto pin = replacement_for(*target).unwrap_or(nullptr);
  return pin && !pin->target()->is_closed() ? pin : nullptr;
}

void write_pin(const Writer& writer, const PinPtr& pin) {
  if (auto target = usable(pin); target.is_err()) return writer.fail(std::move(target).error());
  writer.reference(pin);
}

Result<PinPtr> read_pin(const Reader& reader) {
  auto pin = std::dynamic_pointer_cast<Pin>(BATON_TRY(reader.reference()));
  if (!pin) return reader.error(ErrorKind::type_mismatch, "expected a ref, found a WeakRef");
  return pin;
}

void write_target(const Writer& writer, const std::shared_ptr<Target>& target) {
  if (!target) return;
  if (!target->inherited()) return writer.reference(target);
  auto proxy = proxy_for(*target);
  if (proxy.is_err()) return writer.fail(std::move(proxy).error());
  writer.reference(*proxy);
}

Result<std::shared_ptr<Target>> read_target(const Reader& reader) {
  if (reader.kind() == WireKind::none) return nullptr;
  const auto attachment = BATON_TRY(reader.reference());
  if (const auto* pin = dynamic_cast<const Pin*>(attachment.get())) return pin->target();
  return std::static_pointer_cast<Target>(attachment);
}

}  // namespace baton::detail

namespace baton {

bool may_block() noexcept { return detail::this_thread.worker_of == nullptr; }

ActorId AnyRef::id() const { return detail::profile_of(pin_).identity(); }

const std::string& AnyRef::name() const { return detail::profile_of(pin_).name; }

void AnyRef::drain() const { detail::order(pin_, detail::Command::Order::drain); }

void AnyRef::stop() const { detail::order(pin_, detail::Command::Order::stop); }

void AnyRef::kill() const { detail::order(pin_, detail::Command::Order::kill); }

Result<Reason> AnyRef::join(Timeout timeout) const {
  detail::Target& target = *BATON_TRY(detail::usable(pin_));
  static_cast<void>(target.watchable());
  detail::Core& core = target.core();
  detail::Waiting waiting;
  waiting.begin(detail::Wait::Kind::end, target);
  const auto woke = core.scheduler().stand_by(target.ended(), core.timers().deadline_after(timeout),
                                              [&](bool /*last*/) { return target.has_ended(); });
  if (target.has_ended()) return target.down().reason;
  return detail::wait_error(woke, "the end of " + detail::in_quotes(name()),
                            "use Context::monitor");
}

}  // namespace baton
