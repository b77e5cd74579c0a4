#include "actors/src/streams/stream_producer.hpp"

#include <fmt/core.h>

namespace baton::detail {
namespace {

/// A step shares its thread with other actors, or its event loop with other tasks.
constexpr std::uint64_t kMostItemsInAStep = 32;

/// Its responder says all there is to say.
class StepEnvelope final : public Envelope {
 public:
  [[nodiscard]] std::uint64_t type() const override { return kStreamStepId; }
  void write(const Writer& /*writer*/) override {}
};

class CallingWaker final : public Waker {
 public:
  explicit CallingWaker(UniqueFunction<void()> call) noexcept : call_(std::move(call)) {}
  void wake() override { call_(); }

 private:
  UniqueFunction<void()> call_;
};

Error consumer_has_left() { return {ErrorKind::cancelled, "the stream's consumer has closed it"}; }

/// Whether it only says that a step was cancelled, or was not run.
bool is_about_the_step(const Error& error) {
  using enum ErrorKind;
  return error.kind() == cancelled || error.kind() == closed || error.kind() == timed_out;
}

}  // namespace

Result<StreamProducer::Step> StreamProducer::step_for(Envelope& mail, Actor& actor) {
  if (mail.type() == kStreamStepId) {
    auto producer = of(mail.responder);
    // A supervisor passes what is left in a mailbox to the next incarnation.
    if (!producer || producer->actor_.get() != &actor) return Step{};
    actor.runtime().poller().try_poll();  // An actor that is never idle would see its mail late.
    if (producer->method_ != nullptr) actor.activity().begin_method(producer->method_);
    const bool is_closing = mail.responder.id().request == kClosing;
    return Step{.producer = std::move(producer), .is_closing = is_closing};
  }
  auto request = BATON_TRY(open<StreamRequest>(mail));
  if (!mail.responder || request.inbox.target->is_closed()) {
    mail.responder.fail(consumer_has_left());
    return Step{};
  }
  auto producer = std::make_shared<StreamProducer>(actor, mail, std::move(request.inbox));
  mail.responder = Responder(producer, kRunning, producer->deadline_);
  actor.streams().add(producer);
  producer->watch_consumer();
  if (actor.is_draining()) producer->note_drain();
  if (actor.is_winding_down()) producer->note_wind_down();
  if (actor.was_stopped()) producer->cut(actor.refusal());
  return Step{.producer = std::move(producer),
              .message = std::make_unique<TypedEnvelope<Encoded>>(std::move(request.message),
                                                                  request.type)};
}

std::shared_ptr<StreamProducer> StreamProducer::of(const Responder& responder) {
  return std::dynamic_pointer_cast<StreamProducer>(responder.port());
}

StreamProducer::StreamProducer(Actor& actor, Envelope& request, InboxRef inbox)
    : actor_(actor.shared_from_this(), &actor),
      inbox_(std::move(inbox.target)),
      deadline_(request.responder.deadline()),
      consumer_(request.sender),
      window_(actor.runtime().transport().ledger().budget()),
      step_ends_at_(kMostItemsInAStep),
      request_(std::move(request.responder)),
      hold_on_inbox_(std::move(inbox.hold)) {}

void StreamProducer::watch_consumer() {
  const auto leave = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->cut(consumer_has_left());
  };
  waker_ = std::make_shared<CallingWaker>([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->advance();
  });
  monitor_ = actor_->runtime().monitors().monitor(inbox_->watchable(), leave);
  request_.on_cancel(leave);
}

void StreamProducer::set_source(std::shared_ptr<StreamSource> source) {
  if (source) method_ = actor_->activity().method();
  const std::scoped_lock lock(mutex_);
  source_.swap(source);
}

std::shared_ptr<StreamSource> StreamProducer::source() {
  const std::scoped_lock lock(mutex_);
  return source_;
}

void StreamProducer::put(EnvelopeOffer item, std::uint64_t bytes) {
  if (is_cut_) return;
  window_.add(bytes);
  if (inbox_->try_send(item).unwrap_or(false)) {
    ++items_;
  } else {
    held_.push(item.take());
  }
}

bool StreamProducer::wants_more() {
  return !is_cut_ && held_.empty() && window_.sent() < step_ends_at_ &&
         window_.has_room(inbox_->backlog()) && !actor_->has_work_waiting();
}

void StreamProducer::answer(std::uint64_t request, EnvelopeOffer reply) {
  if (!reply->failure) return end_step(request, std::nullopt);
  const Error failure = *reply->failure;
  end_step(request, failure, open<Encoded>(*reply).unwrap_or(Encoded()));
}

void StreamProducer::fail(std::uint64_t request, Error error) {
  end_step(request, std::move(error));
}

void StreamProducer::end_step(std::uint64_t request, std::optional<Error> error, Encoded raised) {
  on_cancel(request, nullptr);
  if (request == kClosing && !is_concluded_) drop_source();
  if (error && !is_cut_ && !has_failed_) {
    note_failure(*std::move(error), std::move(raised));
  } else if (error) {
    report_late(*error);
  }
  is_in_step_ = false;
  advance();
}

void StreamProducer::report_late(const Error& error) {
  if (is_about_the_step(error)) return;
  actor_->runtime().unread_failures().report(
      "closing a stream of " + in_quotes(actor_->profile().name), error);
}

void StreamProducer::note_failure(Error error, Encoded raised) {
  const std::scoped_lock lock(mutex_);
  if (has_failed_.exchange(true)) return;
  end_.error = std::move(error);
  end_.raised = std::move(raised);
}

bool StreamProducer::is_cancelled(std::uint64_t request) { return request == kRunning && is_cut_; }

void StreamProducer::on_cancel(std::uint64_t request, UniqueFunction<void()> call) {
  if (request != kRunning) return;
  std::unique_lock lock(mutex_);
  if (!is_cut_) return std::swap(cancel_step_, call);
  lock.unlock();
  if (call) call();
}

void StreamProducer::cut(const Error& why) {
  note_failure(why);
  std::unique_lock lock(mutex_);
  is_cut_ = true;
  const auto cancel_step = std::move(cancel_step_);
  lock.unlock();
  if (cancel_step) cancel_step();
  advance();
}

void StreamProducer::close() {
  cut(actor_->refusal());
  if (const auto generator = source()) {
    drop_source();
    if (const auto closed = generator->close(); closed.is_err()) report_late(closed.error());
  }
  conclude();
}

void StreamProducer::note_drain() {
  Runtime& runtime = actor_->runtime();
  const std::scoped_lock lock(mutex_);
  if (drain_timer_ || is_concluded_ || runtime.options().stop_timeout.is_never()) return;
  drain_timer_ =
      runtime.timers().after(runtime.options().stop_timeout, [self = shared_from_this()] {
        const auto text = fmt::format(
            "gave up waiting for {}, which is drained and has an open stream (stop_timeout)",
            in_quotes(self->actor_->profile().name));
        self->actor_->runtime().log(LogLevel::warning, text);
        self->cut({ErrorKind::closed, text});
      });
}

void StreamProducer::note_wind_down() { inbox_->obey({.order = Command::Order::probe}); }

void StreamProducer::advance() {
  if (inbox_->inherited()) return;
  const auto keep = shared_from_this();
  advancing_.run([&] { advance_alone(); });
}

void StreamProducer::advance_alone() {
  if (is_in_step_ || is_concluded_) return;
  if (is_cut_) held_.clear();
  if (!held_.empty() && !send_held()) return;
  if (!source()) return conclude();
  if (has_failed_) return queue_step(kClosing);
  if (has_room_for_a_step()) queue_step(kRunning);
}

bool StreamProducer::send_held() {
  const auto sent = held_.send_next(*inbox_, waker_);
  if (!sent) return false;
  if (!sent->error) {
    ++items_;
  } else if (sent->is_refused()) {
    cut(consumer_has_left());
  } else {
    note_failure(sent->error->context("cannot send an item of the stream"));
  }
  return true;
}

// Once the window is full, half of it has to be read: waking for each item would cost more than the
// items do.
bool StreamProducer::has_room_for_a_step() {
  for (auto unread = inbox_->backlog();;) {
    const bool is_deep = unread > kStreamWindow / 2;
    is_filling_ = window_.has_room(unread) && (is_filling_ || !is_deep);
    if (is_filling_) return true;
    inbox_->room().add(waker_);
    is_deep ? inbox_->expect_much_room() : inbox_->expect_room();
    if (std::exchange(unread, inbox_->backlog()) == unread) return false;
  }
}

void StreamProducer::queue_step(std::uint64_t request) {
  is_in_step_ = true;
  step_ends_at_ = window_.sent() + kMostItemsInAStep;
  auto step = std::make_unique<StepEnvelope>();
  step->sender = consumer_;
  step->responder =
      Responder(shared_from_this(), request, request == kRunning ? deadline_ : nullptr);
  actor_->queue_own(std::move(step));
}

void StreamProducer::conclude() {
  std::unique_lock lock(mutex_);
  if (is_concluded_.exchange(true)) return;
  has_failed_ = true;  // Nothing is added to `end_` from now on.
  StreamEnd end = std::move(end_);
  Responder request = std::move(request_);
  const auto hold = std::move(hold_on_inbox_);
  const auto timer = drain_timer_;
  lock.unlock();
  Runtime& runtime = actor_->runtime();
  if (timer) runtime.timers().cancel(*timer);
  runtime.monitors().demonitor(inbox_->watchable(), monitor_);
  end.items = items_;
  detail::answer(request, std::move(end));
  actor_->streams().remove(shared_from_this());
  if (actor_->is_draining() || !actor_->is_referenced()) actor_->wake();
}

}  // namespace baton::detail
