#include "actors/src/wire/wire_deadlines.hpp"

#include "serialization/src/frame.hpp"

namespace baton::detail {
namespace {

Deadline deadline_in(schema::Deadline::Reader in, const Timers& timers, std::uint64_t clock) {
  using std::chrono::nanoseconds;
  if (!in.getIsSet()) return kNever;
  if (clock != 0 && in.getClock() == clock) {
    return Deadline(Timeout(nanoseconds(in.getTimeNs())).length());
  }
  return timers.deadline_after(nanoseconds(in.getLeftNs()));
}

}  // namespace

WireDeadlines::Stated WireDeadlines::state(const AskDeadline& deadline) {
  return {.time = deadline.time(), .number = deadline.is_open() ? ++last_number_ : 0};
}

void WireDeadlines::add_to(OutFrame& message, Stated stated) const {
  write(message, stated, false);
}

void WireDeadlines::write_news(OutFrame& frame, Stated stated) const { write(frame, stated, true); }

[[gnu::noinline]] void WireDeadlines::write(OutFrame& frame, Stated stated, bool is_news) const {
  auto out = is_news ? frame.details().initShorten() : frame.details().initDeadline();
  out.setNumber(stated.number);
  if (stated.time == kNever) return;
  out.setIsSet(true);
  out.setClock(clock());
  out.setTimeNs(std::chrono::nanoseconds(stated.time.time_since_epoch()).count());
  out.setLeftNs(timers_.left_until(stated.time).length().count());
}

[[gnu::noinline]] std::shared_ptr<AskDeadline> WireDeadlines::read(InFrame& message) {
  if (!message.details().isDeadline()) return nullptr;
  const auto in = message.details().getDeadline();
  auto deadline =
      std::make_shared<AskDeadline>(deadline_in(in, timers_, clock()), in.getNumber() != 0);
  if (!deadline->is_open()) return deadline;
  if (open_.size() >= prune_at_) {
    std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = (2 * open_.size()) + 16;
  }
  open_.insert_or_assign(in.getNumber(), deadline);
  return deadline;
}

void WireDeadlines::shorten(InFrame& news) {
  const auto in = news.details().getShorten();
  const auto found = open_.find(in.getNumber());
  if (found == open_.end()) return;
  if (const auto deadline = found->second.lock())
    deadline->shorten(deadline_in(in, timers_, clock()));
}

std::uint64_t WireDeadlines::clock() const { return is_on_this_host_ ? timers_.clock_id() : 0; }

}  // namespace baton::detail
