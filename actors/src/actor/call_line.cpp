#include "actors/src/actor/call_line.hpp"

#include <fmt/core.h>

#include "actors/src/mailbox/awaited_replies.hpp"
#include "actors/src/mailbox/stream_senders.hpp"
#include "baton/detail/dependent_call.hpp"

namespace baton::detail {
namespace {

/// Then the service thread has other things to see to.
constexpr int kMostCallsAtOnce = 256;

Profile profile_of_line_to(const Profile& target) {
  return {.name = ("calls to " + target.name).substr(0, SpawnOptions::kMaxNameBytes),
          .capacity = target.capacity};
}

constinit std::atomic<std::uint64_t> messages_lined_up{0};

std::shared_ptr<Target> pool_with_member(Target& target) {
  const std::scoped_lock lock(target.call_lines().mutex);
  return target.call_lines().pool.lock();
}

void list_line(Target& target, std::shared_ptr<Target> line) {
  const std::scoped_lock lock(target.call_lines().mutex);
  target.call_lines().all.push_back(std::move(line));
  ++target.call_lines().uses;
}

void unlist_line(Target& target, const std::shared_ptr<Target>& line) {
  CallLines& lines = target.call_lines();
  const std::scoped_lock lock(lines.mutex);
  lines.uses -= static_cast<std::uint32_t>(std::erase(lines.all, line));
}

std::vector<std::shared_ptr<CallLine>> lines_to(Target& target) {
  std::vector<std::shared_ptr<CallLine>> lines;
  const std::scoped_lock lock(target.call_lines().mutex);
  for (const auto& each : target.call_lines().all) {
    lines.push_back(std::static_pointer_cast<CallLine>(each));
  }
  return lines;
}

}  // namespace

CallLine::CallLine(Target& target)
    : Mailbox(target.messaging(), profile_of_line_to(target.profile())),
      target_(target.shared_from_this()),
      pool_(pool_with_member(target)),
      unsent_tells_(target.profile().counts_losses
                        ? runtime().losses().unsent_count(target.profile().name)
                        : nullptr),
      keeps_target_(target.strong_ref()) {}

[[gnu::noinline]] Result<bool> CallLine::line_up(Target& target, EnvelopeOffer offered,
                                                 bool is_own) {
  if (target.is_closed()) return target.refusal();
  while (true) {
    auto line = find(target);
    const bool awaits_future = dynamic_cast<DependentCall*>(&*offered) != nullptr;
    if (!line && !awaits_future && related(target, this_party()).empty()) break;
    if (!line) line = BATON_TRY(start(target));
    if (auto added = line->add(offered, is_own)) return *std::move(added);
  }
  return is_own ? target.try_send_past_capacity(offered) : target.try_send(offered);
}

std::optional<PendingSends::Sent> CallLine::send_next(PendingSends& outbox, Target& target,
                                                      const std::shared_ptr<Waker>& waker) {
  auto envelope = as_envelope(outbox.pop());
  auto sent = line_up(target, envelope, false);
  if (sent.is_ok() && !*sent) {
    target.on_room(waker);
    sent = line_up(target, envelope, false);
  }
  if (sent.is_err()) return PendingSends::Sent{std::move(envelope), sent.error()};
  if (*sent) return PendingSends::Sent{std::move(envelope)};
  outbox.push_front(std::move(envelope));
  return std::nullopt;
}

std::shared_ptr<CallLine> CallLine::find(Target& target) {
  const auto lines = lines_to(target);
  const auto own = std::ranges::find_if(lines, [&](const auto& line) {
    return line->sender_ == this_party() && line->target_.get() == &target;
  });
  return own == lines.end() ? nullptr : *own;
}

std::vector<std::shared_ptr<CallLine>> CallLine::related(Target& target, const Party& sender) {
  const auto pool = pool_with_member(target);
  auto lines = lines_to(pool ? *pool : target);
  std::erase_if(lines, [&](const auto& line) {
    const bool is_related = pool ? line->target_ == pool : line->target_.get() != &target;
    return !is_related || line->sender_ != sender;
  });
  return lines;
}

void CallLine::order_with_pool(Target& member, Target& pool) {
  CallLines& lines = member.call_lines();
  const std::scoped_lock lock(lines.mutex);
  if (std::exchange(lines.pool, pool.weak_from_this()).expired()) ++lines.uses;
}

Result<std::shared_ptr<CallLine>> CallLine::start(Target& target) {
  auto line = std::make_shared<CallLine>(target);
  BATON_TRY(target.messaging().registry.add(line->profile(), line));
  const std::scoped_lock lock(line->line_mutex_);
  if (!line->keeps_target_) return line;  // A shutdown has ended it already.
  list_line(target, line);
  if (line->pool_) list_line(*line->pool_, line);
  return line;
}

std::optional<Result<bool>> CallLine::add(EnvelopeOffer offered, bool is_own) {
  const auto* const call = dynamic_cast<DependentCall*>(&*offered);
  std::unique_lock lock(line_mutex_);
  if (!keeps_target_) return std::nullopt;
  if (!drains_.empty()) {
    return Error(ErrorKind::closed,
                 in_quotes(target_->profile().name) + " is draining, and takes no more messages");
  }
  is_unbounded_ |= is_own || (call != nullptr && call->awaited().needs_sender);
  const auto size = added_ - passed_;
  const bool is_full = size >= profile().capacity && !is_unbounded_;
  if (is_full && target_->profile().overflow != Overflow::drop_oldest) return false;
  if (unsent_tells_ && !offered->responder) ++*unsent_tells_;
  if (offered->responder) {
    offered->responder.on_cancel([weak = std::weak_ptr(self())] {
      const auto line = weak.lock();
      if (!line) return;
      line->has_cancelled_ = true;
      line->wake();
    });
  }
  auto taken = offered.take();
  taken->number_in_line = ++messages_lined_up;
  queued_.push(std::move(taken));
  ++added_;
  lock.unlock();
  if (size == 0 || is_full) wake();
  return true;
}

void CallLine::drain_in_turn(Target& target) {
  const std::shared_ptr<void> drain(&target, [held = target.shared_from_this()](void* /*target*/) {
    held->obey({.order = Command::Order::drain});
  });
  for (const auto& line : lines_to(target)) {
    const std::scoped_lock lock(line->line_mutex_);
    if (line->keeps_target_) line->drains_.push_back(drain);
  }
}

std::shared_ptr<CallLine> CallLine::self() {
  return std::static_pointer_cast<CallLine>(shared_from_this());
}

UniqueFunction<void()> CallLine::waking_call() {
  return [weak = std::weak_ptr(self())] {
    if (const auto line = weak.lock()) line->wake();
  };
}

void CallLine::wake() {
  if (wakes_++ == 0) runtime().timers().soon([line = self()] { line->advance(); });
}

void CallLine::abort(Reason /*reason*/) {
  close({ErrorKind::closed, "the sender's node shut down while the call waited for a future"});
  wake();
}

void CallLine::cut_wait() {
  is_cut_ = true;
  wake();
}

Mailbox::Traffic CallLine::traffic() {
  const std::scoped_lock lock(line_mutex_);
  return {.queued = added_ - passed_, .taken = passed_};
}

MailboxStatus CallLine::status(bool recheck) {
  using enum MailboxStatus::State;
  const bool is_due = wakes_ != 0;  // Before the counters, as for an actor.
  auto status = Mailbox::status(recheck);
  status.state = is_due ? running : waiting;
  status.is_cuttable = true;
  const std::scoped_lock lock(line_mutex_);
  status.awaits = awaited_;
  status.awaits.push_back(target_->profile().id);
  return status;
}

void CallLine::advance() {
  if (has_ended()) return;
  const std::uint32_t wakes = wakes_;
  if (timer_) runtime().timers().cancel(*timer_);
  timer_.reset();
  drop_unwanted();
  int left = kMostCallsAtOnce;
  while (left != 0 && pass_on_first()) --left;
  if (left == 0) wake();
  end_if_empty();
  if (wakes_.fetch_sub(wakes) != wakes)
    runtime().timers().soon([line = self()] { line->advance(); });
}

void CallLine::drop_unwanted() {
  MailQueue cancelled;
  MailQueue pushed_out;
  std::unique_lock lock(line_mutex_);
  if (target_->profile().overflow == Overflow::drop_oldest) {
    for (auto size = added_ - passed_; size > profile().capacity; --size) {
      pushed_out.push(first_.empty() ? queued_.pop() : first_.pop());
    }
  }
  if (has_cancelled_.exchange(false)) cancelled = queued_.take_cancelled();
  lock.unlock();
  while (auto ask = as_envelope(cancelled.pop())) fail(std::move(ask), false, cancelled_error());
  while (const auto oldest = as_envelope(pushed_out.pop())) {
    runtime().count_dropped();
    const bool is_tell = !oldest->responder;
    oldest->responder.fail({ErrorKind::full, "a newer message pushed this one out of " +
                                                 in_quotes(target_->profile().name)});
    count_out(is_tell);
  }
}

bool CallLine::pass_on_first() {
  if (first_.empty()) {
    const std::scoped_lock lock(line_mutex_);
    if (queued_.empty()) return false;
    first_.push(queued_.pop());
  }
  const bool is_tell = !first_.first().responder;
  const auto fail_first = [&](const Error& error) {
    fail(as_envelope(first_.pop()), is_tell, error);
    return true;
  };
  if (const auto error = why_hopeless(first_.first())) return fail_first(*error);

  if (auto* const call = dynamic_cast<DependentCall*>(&first_.first())) {
    if (auto missing = call->awaited().missing(self()); !missing.empty()) {
      if (is_cut_) return fail_first(cut_error("a future that is an argument"));
      wait_for(std::move(missing), *call);
      return false;
    }
    auto message = call->resolve();
    if (message.is_err()) return fail_first(message.error());
    (*message)->number_in_line = call->number_in_line;
    first_.clear();
    first_.push(*std::move(message));
  }
  if (const auto ahead = line_ahead_of(first_.first())) {
    wait_for({ahead->profile().id}, first_.first());
    return false;
  }

  auto sent = first_.send_next(*target_, self());
  if (!sent && is_cut_) return fail_first(cut_error("room"));
  if (!sent) {
    wait_for({}, first_.first());
    return false;
  }
  if (sent->error) {
    fail(std::move(sent->envelope), is_tell, *sent->error);
  } else {
    count_out(is_tell);
  }
  return true;
}

std::shared_ptr<CallLine> CallLine::line_ahead_of(const Envelope& first) {
  for (const auto& line : related(*target_, sender_)) {
    const std::scoped_lock lock(line->line_mutex_);
    if (line->first_.empty() && line->queued_.empty()) continue;
    const Envelope& its_first = line->first_.empty() ? line->queued_.first() : line->first_.first();
    if (its_first.number_in_line < first.number_in_line) return line;
  }
  return nullptr;
}

std::optional<Error> CallLine::why_hopeless(const Envelope& first) {
  if (first.responder.is_cancelled()) return cancelled_error();
  if (is_closed()) return refusal();
  if (target_->is_closed()) return target_->refusal();
  if (!runtime().timers().has_passed(first.responder.deadline_time())) return std::nullopt;
  runtime().count_expired();
  return Error(ErrorKind::timed_out,
               fmt::format("timed out before the ask could be sent to {}: it waited for a future "
                           "that is an argument, of its own or of an earlier call",
                           in_quotes(target_->profile().name)));
}

void CallLine::wait_for(std::vector<ActorId> sources, const Envelope& first) {
  if (!monitor_) monitor_ = caf_actor().monitor(target_->watchable(), waking_call());
  if (const Deadline deadline = first.responder.deadline_time(); deadline != kNever) {
    timer_ = runtime().timers().at(deadline, waking_call());
  }
  const std::scoped_lock lock(line_mutex_);
  awaited_ = std::move(sources);
}

void CallLine::fail(EnvelopePtr envelope, bool is_tell, const Error& error) {
  channels::report_senders_lost_in(*envelope, error);
  envelope->responder.fail(error);
  if (is_tell && target_->profile().counts_losses) {
    const std::string_view why = error.message();  // Its first line: the rest is a traceback.
    runtime().losses().add(target_->profile().name, printable(why.substr(0, why.find('\n'))));
  }
  envelope.reset();
  count_out(is_tell);
}

void CallLine::count_out(bool is_tell) {
  if (unsent_tells_ && is_tell) --*unsent_tells_;
  std::unique_lock lock(line_mutex_);
  const bool was_full = added_ - passed_++ >= profile().capacity;
  lock.unlock();
  if (was_full) target_->notify_room();
  for (const auto& line : related(*target_, sender_)) line->wake();
}

void CallLine::end_if_empty() {
  StrongRefPtr kept;
  std::vector<std::shared_ptr<void>> drains;
  {
    const std::scoped_lock lock(line_mutex_);
    if (added_ != passed_) return;
    kept = std::move(keeps_target_);
    drains.swap(drains_);
    unlist_line(*target_, shared_from_this());
    if (pool_) unlist_line(*pool_, shared_from_this());
  }
  if (monitor_) caf_actor().demonitor(target_->watchable(), *monitor_);
  drains.clear();
  finish({});
}

}  // namespace baton::detail
