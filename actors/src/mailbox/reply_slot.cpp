#include "actors/src/mailbox/reply_slot.hpp"

#include <algorithm>

#include "actors/src/mailbox/trace_events.hpp"
#include "actors/src/runtime/spare_memory.hpp"
#include "baton/future.hpp"

namespace baton::detail {
namespace {

[[gnu::noinline]] Error already_taken() {
  return {ErrorKind::invalid_argument, "this future has been moved from, or has given its reply"};
}

}  // namespace

[[gnu::flatten]] ReplySlot::~ReplySlot() {
  if (demonitor_ && !source_->inherited()) demonitor_();
  if (unread_ != 0) settle_failure(false);
}

Responder ReplySlot::open_ask(const std::shared_ptr<ReplySlot>& slot, std::string_view method) {
  slot->is_ask_ = true;
  method.copy(slot->method_.data(), slot->method_.size() - 1);
  if (slot->deadline_ != kNever) slot->self_ = slot;
  auto deadline = AskDeadline::for_ask(slot->deadline_);
  if (deadline && deadline->is_open()) slot->open_deadline_ = deadline;
  return Responder(slot, 0, std::move(deadline));
}

void ReplySlot::dismiss() {
  if (!source_ || source_->inherited()) return;
  std::unique_lock lock(mutex_);
  is_ask_ = false;
  lock.unlock();
  if (unread_ != 0) settle_failure(true);
}

void ReplySlot::cut() {
  if (ready_) return;
  give_up();
  fail(0, cut_error(awaited()));
}

bool ReplySlot::cancel() {
  if (is_ready()) return false;
  std::unique_lock lock(mutex_);
  if (ready_) return false;
  is_cancelled_ = true;
  error_.emplace(ErrorKind::cancelled, "the wait for " + awaited() + " was cancelled");
  const auto call = std::move(on_cancel_);
  const bool was_sent = !promise_ && !demonitor_;
  announce(lock);
  if (was_sent) source_->withdraw_ask({.port = this});
  if (call) call();
  return true;
}

void ReplySlot::on_cancel(std::uint64_t /*request*/, UniqueFunction<void()> call) {
  if (source_->inherited()) return;
  std::unique_lock lock(mutex_);
  if (!ready_) std::swap(on_cancel_, call);
  has_followers_ = true;
  const bool is_due = is_cancelled_;
  lock.unlock();
  if (is_due && call) call();
}

[[gnu::noinline]] void ReplySlot::settle_failure(bool was_read) {
  source_->runtime().unread_failures().settle(std::exchange(unread_, 0), was_read);
}

std::string ReplySlot::describe_ask() const {
  const std::string method = method_[0] != 0 ? "." + printable(method_.data()) : "";
  return "an ask to " + in_quotes(source_->profile().name) + method;
}

std::shared_ptr<ReplySlot> ReplySlot::make(const std::shared_ptr<Target>& source,
                                           Deadline deadline) {
  return std::allocate_shared<ReplySlot>(SpareAllocator<ReplySlot>(), source, deadline);
}

[[gnu::noinline]] std::shared_ptr<ReplySlot> ReplySlot::failed(Error error) {
  auto slot = std::make_shared<ReplySlot>(nullptr, kNever);
  slot->error_ = std::move(error);
  slot->ready_ = true;
  return slot;
}

[[gnu::flatten]] void ReplySlot::answer(std::uint64_t /*request*/, EnvelopeOffer reply) {
  if (reply->failure) return complete_with_failure(reply.take(), std::nullopt);
  EnvelopePtr taken = reply.take();
  if (source_->inherited()) return;
  std::unique_lock lock(mutex_);
  if (ready_) return;  // It has timed out, or been cancelled.
  reply_ = std::move(taken);
  announce(lock);
}

void ReplySlot::fail(std::uint64_t /*request*/, Error error) {
  complete_with_failure(nullptr, std::move(error));
}

bool ReplySlot::is_closed() {
  if (source_->inherited()) return true;
  std::unique_lock lock(mutex_);
  const auto onward = onward_.lock();
  lock.unlock();
  return onward && onward->is_closed();
}

void ReplySlot::stand_for(const std::shared_ptr<ReplySlot>& slot, const Responder& responder) {
  if (slot->open_deadline_ && responder.deadline()) {
    slot->open_deadline_->follow(*responder.deadline());
  }
  std::unique_lock lock(slot->mutex_);
  slot->onward_ = responder.port();
  lock.unlock();
  if (slot->ready_) return;
  responder.on_cancel([weak = std::weak_ptr(slot)] { detail::cancel(weak.lock()); });
}

[[gnu::noinline]] void ReplySlot::complete_with_failure(EnvelopePtr reply,
                                                        std::optional<Error> error) {
  if (source_->inherited()) return;
  const Error* failure = reply ? reply->failure.get() : &*error;
  UnreadFailures& unread = source_->runtime().unread_failures();
  std::unique_lock lock(mutex_);
  // A caller that has stopped waiting needs no word that the ask was never handled after all.
  const auto is_unhandled = [&] {
    return failure->kind() == ErrorKind::timed_out ||
           (is_cancelled_ && failure->kind() == ErrorKind::cancelled) ||
           (!reply && failure->kind() == ErrorKind::closed);
  };
  const bool is_news = is_ask_ && !((ready_ || has_given_up_) && is_unhandled());
  if (ready_) {
    lock.unlock();
    if (is_news) unread.report(describe_ask(), *failure);
    return;
  }
  if (is_news && !has_reader_) unread_ = unread.hold(describe_ask(), *failure);
  reply_ = std::move(reply);
  error_ = std::move(error);
  announce(lock);
}

void ReplySlot::announce(std::unique_lock<LightMutex>& lock) {
  if (has_followers_) return announce_to_followers(lock);
  ready_ = true;
  lock.unlock();
  notifier_.notify(source_->runtime().futex());
}

[[gnu::noinline]] void ReplySlot::announce_to_followers(std::unique_lock<LightMutex>& lock) {
  const auto promise = std::move(promise_);
  const auto call = std::move(call_);
  const auto unneeded = std::move(on_cancel_);
  const auto timer = timer_;
  ready_ = true;
  lock.unlock();
  notifier_.notify(source_->runtime().futex());
  if (timer) source_->runtime().timers().cancel(*timer);
  if (call) call();
}

void ReplySlot::time_out() { fail(0, wait_error(Scheduler::Woke::timed_out, awaited(), "")); }

std::string ReplySlot::awaited() const {
  return (demonitor_ ? "the end of " : "a reply from ") + in_quotes(source_->profile().name);
}

bool ReplySlot::is_ready() const {
  return ready_ || source_->inherited() ||
         (deadline_ != kNever && source_->runtime().timers().now() >= deadline_);
}

Result<void> ReplySlot::wait(Timeout timeout) {
  if (ready_) return {};
  if (source_->inherited()) return Generation::error();
  if (this_thread.actor != nullptr) this_thread.actor->release_unwound_senders();
  Runtime& runtime = source_->runtime();
  const auto deadline = std::min(deadline_, runtime.timers().deadline_after(timeout));
  Waiting waiting;
  if (tracing::is_recording()) list_wait(waiting);  // Though it may be too short to sleep.
  const auto check = [&](bool last) {
    if (last) list_wait(waiting);
    return ready_.load();
  };
  const auto woke = demonitor_ ? runtime.scheduler().stand_by(notifier_, deadline, check)
                               : runtime.scheduler().wait(notifier_, deadline, check);
  return woke == Scheduler::Woke::ready ? Result<void>() : end_wait(woke, timeout);
}

/// For a wait that has ended without the reply.
[[gnu::noinline]] Result<void> ReplySlot::end_wait(Scheduler::Woke woke, Timeout timeout) {
  if (is_ready()) {
    time_out();
    return {};
  }
  give_up();
  if (timeout.length().count() == 0) woke = Scheduler::Woke::timed_out;
  return wait_error(woke, awaited(), "use Context::then");
}

Result<void> ReplySlot::wait_to_take(Timeout timeout) {
  has_reader_.store(true, std::memory_order_relaxed);
  auto waited = wait(timeout);
  if (waited.is_ok() || source_->inherited()) return waited;
  const std::scoped_lock lock(mutex_);
  has_reader_ = false;
  return ready_ ? Result<void>() : waited;
}

[[gnu::noinline]] void ReplySlot::list_wait(Waiting& waiting, Blocks blocks) const {
  if (!ready_) waiting.begin(demonitor_ ? Wait::Kind::end : Wait::Kind::reply, *source_, blocks);
}

Result<EnvelopePtr> ReplySlot::take() {
  if (tracing::is_recording() && is_ask_) tracing::record_reply(*source_, *this);
  if (unread_ != 0) settle_failure(true);
  if (error_) return *error_;
  return std::move(reply_);
}

void ReplySlot::on_ready(UniqueFunction<void()> call) {
  std::unique_lock lock(mutex_);
  if (ready_) {
    lock.unlock();
    return call();
  }
  call_ = std::move(call);
  has_followers_ = true;
  start_timer();
}

void ReplySlot::add_waker(std::shared_ptr<Waker> waker) {
  const std::scoped_lock lock(mutex_);
  if (ready_) return;
  notifier_.add(std::move(waker));
  start_timer();
}

void ReplySlot::start_timer() {
  if (deadline_ == kNever || timer_) return;
  has_followers_ = true;
  timer_ = source_->runtime().timers().at(deadline_, [weak = self_] {
    if (const auto self = weak.lock()) self->time_out();
  });
}

[[gnu::flatten]] Result<EnvelopePtr> await_reply(std::shared_ptr<ReplySlot>& slot,
                                                 Timeout timeout) {
  if (!slot) return already_taken();
  BATON_TRY(slot->wait_to_take(timeout));
  return std::exchange(slot, nullptr)->take();
}

bool is_ready(const ReplySlot* slot) { return slot == nullptr || slot->is_ready(); }

// By value, for a callback may drop the future.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
bool cancel(std::shared_ptr<ReplySlot> slot) { return slot && slot->cancel(); }

[[gnu::noinline]] Error cancelled_error() {
  return {ErrorKind::cancelled, "the ask was cancelled"};
}

void relay_reply(const std::shared_ptr<ReplySlot>& slot, Responder responder) {
  if (!slot) return responder.fail(already_taken());
  if (!responder) return;
  ReplySlot::stand_for(slot, responder);
  slot->on_ready([slot, work = slot->open_forward(), to = std::move(responder)]() mutable {
    auto reply = slot->take();
    if (reply.is_ok()) {
      to.answer(*reply);
    } else {
      to.fail(std::move(reply).error());
    }
  });
}

void Responder::answer(EnvelopeOffer reply) {
  if (const auto port = std::move(port_)) port->answer(request_, reply);
}

[[gnu::noinline]] void Responder::fail(Error error) {
  if (const auto port = std::move(port_)) port->fail(request_, std::move(error));
}

[[gnu::noinline]] void Responder::fail_as_cancelled() { fail(cancelled_error()); }

Deadline Responder::deadline_time() const noexcept {
  return deadline_ ? deadline_->time() : kNever;
}

[[gnu::noinline]] void Responder::abandon() noexcept {
  fail({ErrorKind::closed, "the request was dropped without a reply"});
}

}  // namespace baton::detail
