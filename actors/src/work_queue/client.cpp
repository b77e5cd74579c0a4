#include "actors/src/work_queue/client.hpp"

#include <sched.h>

#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/work_queue/protocol.hpp"
#include "baton/detail/immortal.hpp"

namespace baton::detail::work_queue {
namespace {

Error not_yet() {
  return made_once([] { return wait_error(Scheduler::Woke::timed_out, "a work queue", ""); });
}

Error broker_is_gone() {
  return {ErrorKind::closed,
          "the work queue is closed: every receiver is gone, or the node that made it has ended"};
}

}  // namespace

bool is_broker_gone(const Error& error) {
  return error.kind() == ErrorKind::closed && error.message() == broker_is_gone().message();
}

Result<std::unique_ptr<Client>> Client::connect(const StrongRefPtr& to, Wait wait) {
  auto inbox = std::make_shared<Inbox>(BATON_TRY(usable(to))->messaging());
  auto opened = inbox->open();
  if (opened.is_err()) return broker_is_gone();  // This node has shut down.
  TypedEnvelope<AnyRef> hello(RefAccess::make<AnyRef>(*std::move(opened)), kConnect);
  auto reply = request(to, hello, Timeout::never(), true);
  return std::make_unique<Client>(std::move(inbox), std::move(reply), wait);
}

Client::~Client() {
  if (inherited()) {
    const Immortal<std::shared_ptr<Inbox>> abandoned(std::move(inbox_));
    return;
  }
  if (counters_) close_cleanly();
  inbox_->disconnect();
}

Result<void> Client::await_admission(Timeout timeout) {
  BATON_TRY(wait_(timeout, [&](Timeout slice) { return reply_->wait(slice); }));
  std::call_once(admission_read_, [&] { admitted_ = read_admission(); });
  return admitted_;
}

Result<void> Client::read_admission() {
  auto reply = reply_->take();
  if (reply.is_err() && reply.error().kind() == ErrorKind::closed) return broker_is_gone();
  auto [broker, memory, index] = BATON_TRY(open<Admission>(*BATON_TRY(std::move(reply))));
  if (index >= Counters::kMaxClients) return Error(ErrorKind::malformed, "no such client");
  counters_ = BATON_TRY(Counters::open(std::move(memory)));
  broker_ = RefAccess::strong_ref(broker);
  index_ = index;
  inbox_->use(*counters_, index_);
  return {};
}

Result<void> Client::check_open() const {
  if (inbox_->is_closed()) return broker_is_gone();
  return {};
}

Result<void> Client::reserve(Timeout timeout) {
  BATON_TRY(check_open());
  if (try_reserve()) return {};
  if (timeout.length().count() == 0) return not_yet();
  bool has_slept = false;
  auto reserved = await(timeout, [&](bool last) {
    if (last) expect(kRoom);
    has_slept |= last;
    return !inbox_->is_closed() && try_reserve();
  });
  if (has_slept && !inbox_->is_closed()) pass_on_room();
  return reserved;
}

/// The broker wakes one writer, and until that one has run, readers announce no more room.
void Client::pass_on_room() {
  const bool was_awaited = (own().awaited.fetch_and(~kRoom) & kRoom) != 0;
  if (was_awaited) inbox_->changed().notify(runtime().futex());  // Another thread may ask again.
  counters_->header().awaited |= kRoom;
  if (!counters_->is_full()) announce(kRoom);
}

/// Writers count their item and then look, so two may both step back, and then try again.
bool Client::try_reserve() {
  const std::uint64_t capacity = counters_->header().capacity;
  while (!counters_->is_full()) {
    ++own().put;
    if (capacity == 0 || counters_->size() <= capacity) return true;
    unreserve();
    ::sched_yield();
  }
  return false;
}

void Client::unreserve() {
  if (inbox_->is_closed()) return;
  --own().put;
  announce(kAllEvents);
}

Result<void> Client::send_reserved(Envelope& item, Timeout timeout) {
  item.chosen_type = (counters_->header().clock++ * kStampUnit) + index_;
  try {
    auto sent = send(broker_, item, kNoWait);
    if (sent.is_err() && sent.error().kind() == ErrorKind::full && timeout.length().count() != 0) {
      sent = wait_(timeout, [&](Timeout slice) { return send(broker_, item, slice); });
    }
    if (sent.is_ok()) {
      if (!inbox_->is_closed()) ++own().sent;
      return {};
    }
    unreserve();
    return broker_->target()->is_closed() ? broker_is_gone() : sent;
  } catch (...) {
    unreserve();
    throw;
  }
}

Result<EnvelopePtr> Client::take(Timeout timeout) {
  if (this_thread.actor == nullptr) runtime().scheduler().user_threads().note_call();
  auto offer = inbox_->take();
  if (!offer) offer = BATON_TRY(await_offer(timeout));
  if (!offer) {
    if (!inbox_->cut().empty()) return channels::end_of_stream(inbox_->cut());
    return offer;
  }
  announce(kRoom | kEmptied);
  if ((offer->type() & kUnsendable) == 0) [[likely]] {
    return offer;
  }
  return Error(ErrorKind::invalid_argument, "the next message could not leave its process: " +
                                                BATON_TRY(open<std::string>(*offer)));
}

/// Null at the end of the stream.
Result<EnvelopePtr> Client::await_offer(Timeout timeout) {
  EnvelopePtr offer;
  const auto is_drained = [&] { return inbox_->has_stream_ended() && counters_->size() == 0; };
  const bool may_wait = timeout.length().count() != 0;
  if (is_drained()) return offer;
  if (!may_wait && counters_->size() == 0)
    return inbox_->is_closed() ? broker_is_gone() : not_yet();

  const Inbox::Reader reader(*inbox_);
  bool is_first = true;
  bool is_late = false;
  const auto is_too_late = [&] { return is_late && counters_->size() == 0 && inbox_->withdraw(); };
  const auto is_over = [&](bool last) {
    // The rings may be full of offers, so the broker is asked only once they have been polled.
    if (std::exchange(is_first, false) && !last) return false;
    bool is_news = false;
    offer = inbox_->take_or_want(is_news);
    if (is_news) announce_want();
    if (last && (is_late || inbox_->has_stream_ended())) expect(kEmptied);
    return offer || is_drained() || is_too_late();
  };
  auto waited = may_wait ? await(timeout, is_over) : not_yet();
  // An item that is in the queue when time runs out is only a round trip away.
  is_late = waited.is_err() && waited.error().kind() == ErrorKind::timed_out;
  if (is_late && !is_too_late()) waited = await(kRoundTrip, is_over);
  if (offer || is_drained()) return offer;
  return waited.is_err() ? std::move(waited).error() : not_yet();
}

Result<int> Client::watch() {
  bool is_news = false;
  const int fd = BATON_TRY(inbox_->watch(is_news));
  if (is_news) announce_want();
  return fd;
}

bool Client::is_ready() const {
  return inbox_->is_closed() || inbox_->has_stream_ended() || counters_->size() != 0;
}

void Client::want_item() {
  if (inbox_->want_unless_offered()) announce_want();
}

Result<bool> Client::finish_task() {
  BATON_TRY(check_open());
  if (counters_->unfinished() == 0) return false;
  ++own().done;
  announce(kAllDone);
  return true;
}

Result<std::uint64_t> Client::await_tasks() {
  BATON_TRY(await(Timeout::never(), [&](bool last) {
    if (last) expect(kAllDone);
    return counters_->unfinished() == 0;
  }));
  const std::uint64_t abandoned = counters_->header().abandoned;
  return abandoned - std::min(abandoned, abandoned_seen_.exchange(abandoned));
}

Result<Stamps> Client::last_taken_by(std::uint32_t mark) {
  TypedEnvelope<std::string> question({}, (mark * kStampUnit) + kLastTaken);
  const auto reply = request(broker_, question, Timeout::never(), true);
  BATON_TRY(wait_(Timeout::never(), [&](Timeout slice) { return reply->wait(slice); }));
  return open<Stamps>(*BATON_TRY(reply->take()));
}

void Client::close_cleanly() noexcept {
  if (!inbox_->is_closed()) own().closes_cleanly = true;
}

Result<void> Client::await(Timeout timeout, Scheduler::Check check) {
  if (this_thread.actor != nullptr) this_thread.actor->release_unwound_senders();
  bool is_over = false;
  const auto is_over_or_closed = [&](bool last) {
    is_over = is_over || check(last);
    return is_over || inbox_->is_closed();
  };
  return wait_(timeout, [&](Timeout slice) -> Result<void> {
    const auto deadline = runtime().timers().deadline_after(slice);
    const auto woke = runtime().scheduler().wait(inbox_->changed(), deadline, is_over_or_closed);
    if (is_over) return {};
    if (woke == Scheduler::Woke::ready) return broker_is_gone();
    return wait_error(woke, "a work queue", "use try_send");
  });
}

void Client::expect(Events events) {
  own().awaited |= events;  // First, so that the broker finds it once the other is seen.
  counters_->header().awaited |= events;
}

/// If this process dies before it has told the broker, the broker wakes all when it hears of that.
void Client::announce(Events events) {
  std::atomic<Events>& awaited = counters_->header().awaited;
  events &= awaited;
  if ((events & kEmptied) != 0 && counters_->size() != 0) events &= ~kEmptied;
  if ((events & kAllDone) != 0 && counters_->unfinished() != 0) events &= ~kAllDone;
  if (events != 0) events &= awaited.fetch_and(~events);
  if (events != 0) send_notice(broker_, (events * kStampUnit) + kChanged);
}

/// An item that is counted after this has looked finds the want when it reaches the broker.
void Client::announce_want() {
  if (counters_->size() != 0) send_notice(broker_, kChanged);
}

}  // namespace baton::detail::work_queue
