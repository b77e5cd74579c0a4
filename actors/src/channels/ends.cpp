#include "actors/src/channels/ends.hpp"

#include <fmt/core.h>

#include "actors/src/actor/failing_senders.hpp"
#include "actors/src/channels/passed_senders.hpp"
#include "actors/src/mailbox/pending_sends.hpp"
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

namespace baton::detail::channels {
namespace {

/// A message that its target keeps, as a waker, until there is room for it.
class Pending final : public Waker, public std::enable_shared_from_this<Pending> {
 public:
  Pending(StrongRefPtr to, EnvelopePtr envelope) : to_(std::move(to)) {
    mail_.push(std::move(envelope));
  }

  void wake() override {
    turn_.run([&] {
      if (to_ && mail_.send_next(*to_->target(), shared_from_this())) to_.reset();
    });
  }

 private:
  SerialRun turn_;
  PendingSends mail_{Timeout::never()};  // It holds only a ref, and can lack only descriptors.
  StrongRefPtr to_;
};

/// A mailbox can only say that it has ended, which here is seldom the point.
Error explain_refusal(Target& target) {
  const auto& name = target.profile().name;
  if (const auto reason = target.reason(); reason && !reason->is_normal()) {
    return {ErrorKind::closed,
            fmt::format("the {} is closed: the process that made it {}", name, to_string(*reason))};
  }
  if (name == sender_name(Kind::watch) || name == sender_name(Kind::broadcast)) {
    return {ErrorKind::closed,
            fmt::format("the {} is closed: its node has shut down, or every receiver is gone (keep "
                        "one to hold it open)",
                        name)};
  }
  return {ErrorKind::closed,
          fmt::format("the {} is closed: its receiver is closed or gone, or its node has shut down",
                      name)};
}

}  // namespace

Result<StrongRefPtr> read_end(const Reader& reader, const std::string& name) {
  auto strong = BATON_TRY(read_strong_ref(reader));
  const Profile& profile = strong->target()->profile();
  if (!profile.is_actor && profile.name == name) return strong;
  return reader.error(ErrorKind::type_mismatch, fmt::format("expected a {}, found a ref to {}",
                                                            name, detail::in_quotes(profile.name)));
}

Result<void> check_opening(const Runtime& runtime, std::uint32_t capacity) {
  if (runtime.inherited()) return Generation::error();
  if (capacity != 0 && capacity <= SpawnOptions::kMaxMailbox) return {};
  return Error(ErrorKind::invalid_argument, fmt::format("a capacity is from 1 to {}, not {}",
                                                        SpawnOptions::kMaxMailbox, capacity));
}

Error moved_from() { return {ErrorKind::invalid_argument, "this receiver has been moved from"}; }

Error taken_over() {
  return {ErrorKind::closed,
          "another process has taken this receiver over by using it first: a channel has one "
          "receiver, so make a channel for each process, or use a broadcast"};
}

Error end_of_stream(const std::string& cut) {
  if (!cut.empty()) return Error::cut_off("the stream is cut off, and may be incomplete: " + cut);
  return {ErrorKind::closed,
          "the channel is closed and empty: every sender is gone, the receiver has closed it, or a "
          "node that it runs through has ended"};
}

Result<void> await_message(Runtime& runtime, Notifier& notifier, Patience patience,
                           FunctionRef<bool()> check, Target* listed) {
  if (this_thread.actor == nullptr) runtime.scheduler().user_threads().note_call();
  if (check()) return {};
  if (this_thread.actor != nullptr) this_thread.actor->release_unwound_senders();
  auto woke = Scheduler::Woke::timed_out;
  if (patience && patience->length().count() != 0) {
    Waiting waiting;
    woke = runtime.scheduler().wait(notifier, runtime.timers().deadline_after(*patience),
                                    [&](bool last) {
                                      if (last && listed != nullptr)
                                        waiting.begin(Wait::Kind::item, *listed);
                                      return check();
                                    });
    if (woke == Scheduler::Woke::ready) return {};
  } else {
    runtime.poller().try_poll();
    if (check()) return {};
  }
  if (patience) return wait_error(woke, "a message", "poll from a timer");
  return made_once([] { return Error{ErrorKind::would_block, "the channel has no message now"}; });
}

void send_eventually(StrongRefPtr to, EnvelopePtr envelope) {
  std::make_shared<Pending>(std::move(to), std::move(envelope))->wake();
}

Writing::Writing(const Writing& other) : strong_ref_(other.strong_ref_) {
  note_argument(strong_ref_);
}

Writing::~Writing() {
  if (strong_ref_) note_dropped_sender(strong_ref_);
}

Result<void> Writing::send_envelope(EnvelopeOffer offered, Timeout timeout) const {
  Target& target = *BATON_TRY(usable(strong_ref_));
  auto sent = detail::send(strong_ref_, offered, timeout);
  if (sent.is_ok()) return {};
  if (sent.error().kind() == ErrorKind::would_block) {
    return wait_error(Scheduler::Woke::would_block, "room in the " + target.profile().name,
                      "use send(message, context)");
  }
  if (sent.error().kind() == ErrorKind::closed && target.is_closed()) {
    return explain_refusal(target);
  }
  return sent;
}

std::shared_ptr<ReplySlot> Writing::request_subscription() const {
  if (usable(strong_ref_).is_ok() && strong_ref_->target()->is_closed()) {
    return ReplySlot::failed(explain_refusal(*strong_ref_->target()));
  }
  TypedEnvelope<std::monostate> nothing(std::monostate{});
  return request(strong_ref_, nothing, Timeout::never(), true);
}

bool Writing::is_closed() const {
  const auto target = usable(strong_ref_);
  if (target.is_err()) return true;
  static_cast<void>((*target)->watchable());  // A proxy hears of the end only once it is in use.
  return (*target)->is_closed();
}

Result<void> Writing::await_close(Timeout timeout) const {
  if (is_closed()) return {};
  Target& target = *strong_ref_->target();
  Runtime& runtime = target.runtime();
  const auto woke =
      runtime.scheduler().stand_by(target.ended(), runtime.timers().deadline_after(timeout),
                                   [&](bool /*last*/) { return target.is_closed(); });
  if (target.is_closed()) return {};
  return wait_error(woke, "the " + target.profile().name + " to close", "use is_closed");
}

Result<Writing> Writing::read(const Reader& reader, Kind kind) {
  return Writing(BATON_TRY(read_end(reader, sender_name(kind))));
}

}  // namespace baton::detail::channels
