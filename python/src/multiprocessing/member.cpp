#include "python/src/multiprocessing/member.hpp"

#include <sched.h>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/immortal.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/inbox.hpp"
#include "python/src/multiprocessing/letters.hpp"

namespace baton::python::mp {
namespace {

using detail::Clock;
using detail::EnvelopePtr;
using detail::RefAccess;

/// How long past its timeout `get` waits for a message that is in the queue, and how often it
/// looks whether another reader has taken it.
constexpr std::chrono::seconds kStragglerGrace{1};
constexpr std::chrono::milliseconds kStragglerLook{1};

/// A process that dies after changing a count wakes nobody, and nor does the home's death.
constexpr std::chrono::milliseconds kLongestSleep{100};

Error not_yet() {
  static const detail::Immortal<Error> kError({ErrorKind::timed_out, "timed out"});
  return kError.value;
}

Error home_is_gone() {
  return {ErrorKind::closed, "the queue has ended with the process that made it"};
}

/// Waits for `check`, which `futex` announces.
Result<void> await_count(Futex& futex, Timeout timeout, detail::FunctionRef<Result<bool>()> check) {
  const auto deadline = deadline_after(timeout);
  using Woke = detail::Scheduler::Woke;
  detail::SleepRecord sleep(detail::this_thread.wait_state);
  while (true) {
    const auto seen = futex.load();
    Result<bool> is_over = false;
    if (sleep.check([&](bool /*last*/) {
          is_over = check();
          return is_over.is_err() || *is_over;
        })) {
      sleep.end(Woke::ready);
      BATON_TRY(std::move(is_over));
      return {};
    }
    if (sleep.is_cut()) return detail::wait_error(sleep.end(Woke::cut), "a queue", "");
    const auto now = Clock::now();
    if (now >= deadline) {
      sleep.end(Woke::timed_out);
      return not_yet();
    }
    futex.sleep(seen, std::min(deadline, now + kLongestSleep));
  }
}

/// False for `timed_out`. Throws any other error.
template <class T>
bool in_time(const Result<T>& result) {
  if (result.is_ok()) return true;
  if (result.error().kind() == ErrorKind::timed_out) return false;
  const bool is_gone =
      result.error().kind() == ErrorKind::closed && !detail::is_cut_error(result.error());
  throw is_gone ? home_is_gone() : result.error();
}

class Waiter {
 public:
  explicit Waiter(Inbox& inbox) : inbox_(inbox) { inbox_.add_waiter(); }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { inbox_.remove_waiter(); }

 private:
  Inbox& inbox_;
};

}  // namespace

std::shared_ptr<Member> Member::join(const AnyRef& home) {
  const auto& strong_ref = RefAccess::strong_ref(home);
  auto inbox = std::make_shared<Inbox>(strong_ref->target()->messaging());
  auto opened = inbox->open();
  in_time(opened);
  Note request(kJoin, Value::from(RefAccess::make<AnyRef>(*std::move(opened))).unwrap());
  auto reply = detail::FutureAccess::future<Admission>(
      without_gil([&] { return detail::request(strong_ref, request, Timeout::never(), true); }));
  auto admission = wait(Timeout::never(), [&](Timeout slice) { return reply.get(slice); });
  in_time(admission);
  if (admission->second >= Tally::kMaxSlots) throw Error(ErrorKind::malformed, "no such slot");
  return std::make_shared<Member>(
      home, std::move(inbox), Tally::open(std::move(admission->first)).unwrap(), admission->second);
}

Member::Member(AnyRef home, std::shared_ptr<Inbox> inbox, Tally tally, std::uint32_t index)
    : home_(std::move(home)),
      inbox_(std::move(inbox)),
      tally_(std::move(tally)),
      index_(index),
      slot_(tally_.slot(index)) {
  inbox_->use(slot_);
}

Member::~Member() {
  if (inbox_->inherited()) {
    const detail::Immortal<std::shared_ptr<Inbox>> abandoned(std::move(inbox_));
    return;
  }
  leave_in_order();
  inbox_->leave();
}

detail::Runtime& Member::runtime() const { return inbox_->runtime(); }

Result<void> Member::check_open() const {
  if (inbox_->is_closed()) return home_is_gone();
  return {};
}

bool Member::put(Value message, std::uint64_t capacity, Timeout timeout) {
  check_open().unwrap();
  if (!reserve(capacity) && !await_room(capacity, timeout)) return false;
  try {
    Note note((tally_.header().clock++ * kStampUnit) + index_, std::move(message));
    const auto send = [&](Timeout slice) {
      return detail::send(RefAccess::strong_ref(home_), note, slice);
    };
    auto sent = send(detail::kNoWait);
    if (sent.is_err() && sent.error().kind() == ErrorKind::full)
      sent = wait(Timeout::never(), send);
    if (sent.is_ok() && !inbox_->is_closed()) ++slot_.sent;
    return in_time(sent);
  } catch (...) {
    unreserve();
    throw;
  }
}

/// Writers count their message and then look, so two may both step back, and then try again.
bool Member::reserve(std::uint64_t capacity) {
  while (capacity == 0 || tally_.size() < capacity) {
    ++slot_.put;
    if (capacity == 0 || tally_.size() <= capacity) return true;
    unreserve();
    ::sched_yield();
  }
  return false;
}

void Member::unreserve() noexcept {
  if (inbox_->is_closed()) return;
  --slot_.put;
  tally_.announce_room();
  if (tally_.unfinished() == 0) tally_.header().finished.advance(Futex::kAll);
}

bool Member::await_room(std::uint64_t capacity, Timeout timeout) {
  if (timeout.length().count() == 0) return false;
  Tally::Header& header = tally_.header();
  return in_time(wait(timeout, [&](Timeout slice) -> Result<void> {
    if (detail::spin_until([&] { return reserve(capacity); })) return {};
    auto room = await_count(header.room, slice, [&]() -> Result<bool> {
      BATON_TRY(check_open());
      header.awaiting_room = true;
      return reserve(capacity);
    });
    header.awaiting_room = true;
    if (tally_.size() < capacity) tally_.announce_room();
    return room;
  }));
}

std::optional<Value> Member::get(Timeout timeout) {
  if (detail::this_thread.actor == nullptr) runtime().scheduler().user_threads().note_call();
  auto offer = inbox_->take();
  if (!offer) {
    const bool may_wait = timeout.length().count() != 0;
    if (!may_wait && tally_.size() == 0) {
      check_open().unwrap();
      return std::nullopt;
    }
    const Waiter waiter(*inbox_);
    Result<EnvelopePtr> awaited = not_yet();
    if (may_wait) awaited = wait(timeout, [&](Timeout slice) { return await_offer(slice); });
    if (!in_time(awaited)) awaited = without_gil([&] { return await_straggler(); });
    if (!in_time(awaited)) return std::nullopt;
    offer = *std::move(awaited);
  }
  tally_.announce_room();
  if ((offer->type() & kUnsendable) != 0) [[unlikely]] {
    throw Error(ErrorKind::invalid_argument, "the next message could not leave its process: " +
                                                 detail::open<std::string>(*offer).unwrap());
  }
  return detail::open<Value>(*offer).unwrap();
}

Result<EnvelopePtr> Member::await_offer(Timeout timeout) {
  EnvelopePtr offer;
  bool is_first = true;
  const auto woke =
      runtime().scheduler().wait(inbox_->changed(), deadline_after(timeout), [&](bool last) {
        // The rings may be full of offers, so the home is asked only once they have been polled.
        if (std::exchange(is_first, false) && !last) return false;
        bool is_news = false;
        if (!offer) offer = inbox_->take_or_want(is_news);
        if (is_news) nudge_if_any_are_queued();
        return offer || inbox_->is_closed();
      });
  if (offer) return offer;
  if (woke == detail::Scheduler::Woke::cut) return detail::cut_error("a queue");
  return woke == detail::Scheduler::Woke::timed_out ? not_yet() : home_is_gone();
}

/// A message that is in the queue when time runs out, or has been set aside for this process, is
/// only a round trip away.
Result<EnvelopePtr> Member::await_straggler() {
  const auto deadline = Clock::now() + kStragglerGrace;
  while ((tally_.size() != 0 || !inbox_->withdraw()) && Clock::now() < deadline) {
    auto offer = await_offer(kStragglerLook);
    if (offer.is_ok() || offer.error().kind() != ErrorKind::timed_out) return offer;
  }
  return not_yet();
}

/// A message that is counted after this has looked finds the want when it reaches the home.
void Member::nudge_if_any_are_queued() {
  if (tally_.size() == 0) return;
  const auto& home = RefAccess::strong_ref(home_);
  Note nudge(kNudge);
  if (home->target()->try_send(nudge).unwrap_or(false)) return;
  detail::channels::send_eventually(home, nudge.move_to_heap());
}

int Member::watch() {
  bool is_news = false;
  const int fd = inbox_->watch(is_news).unwrap();
  if (is_news) nudge_if_any_are_queued();
  return fd;
}

bool Member::finish_task() {
  check_open().unwrap();
  if (tally_.unfinished() == 0) return false;
  ++slot_.done;
  if (tally_.unfinished() == 0) tally_.header().finished.advance(Futex::kAll);
  return true;
}

std::uint64_t Member::await_tasks() {
  in_time(wait(Timeout::never(), [&](Timeout slice) {
    return await_count(tally_.header().finished, slice, [&]() -> Result<bool> {
      if (tally_.unfinished() == 0) return true;
      BATON_TRY(check_open());
      return false;
    });
  }));
  const std::uint64_t abandoned = tally_.header().abandoned;
  return abandoned - std::exchange(abandoned_seen_, abandoned);
}

void Member::leave_in_order() noexcept {
  if (!inbox_->is_closed()) slot_.leaves_in_order = true;
}

}  // namespace baton::python::mp
