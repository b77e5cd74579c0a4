#include "patterns/src/replay/call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "baton/detail/text.hpp"

namespace baton::detail {
namespace {

/// However near the deadline is: to give up on a request that is under way leaves it in doubt.
constexpr std::chrono::nanoseconds kLeastTimeToAnswer = std::chrono::seconds(1);

template <class T>
bool has_timed_out(const Result<T>& result) {
  return result.is_err() && result.error().kind() == ErrorKind::timed_out;
}

/// Takes the reply to a sample that its caller has given up.
class BatchReturner final : public ReplyPort {
 public:
  using Outcome = ReplayTable::Outcome<ReplayBatch>;

  explicit BatchReturner(ActorRef<ReplayTable> table) : table_(std::move(table)) {}

  void put_back(Result<Outcome> outcome, Timeout timeout) const {
    auto* const batch = outcome.is_ok() ? std::get_if<ReplayBatch>(&*outcome) : nullptr;
    if (batch == nullptr) return;
    static_cast<void>(table_.tell(ReplayTable::PutBack{std::move(batch->records)}, timeout));
  }

  void answer(std::uint64_t /*request*/, EnvelopeOffer reply) override {
    put_back(open<Outcome>(*reply), kNoWait);
  }
  void fail(std::uint64_t /*request*/, Error /*error*/) override {}

 private:
  ActorRef<ReplayTable> table_;
};

}  // namespace

Result<void> ReplayCall::check_may_block() {
  if (may_block()) return {};
  return Error(ErrorKind::would_block,
               "a call to a replay would block a shared worker: spawn the actor with "
               "dedicated_thread");
}

Timeout ReplayCall::left() const {
  if (timeout_.is_never()) return timeout_;
  return timeout_.length() - (std::chrono::steady_clock::now() - start_);
}

template <class Request>
auto ReplayCall::ask(Request request, Timeout timeout) const {
  const auto deadline = std::chrono::steady_clock::now() + timeout.length();
  return Asked<ReplyOf<ReplayTable, Request>>{table_.ask(std::move(request), timeout), deadline};
}

template <class T>
Result<T> ReplayCall::await(Asked<T>& asked) const {
  if (!on_tick_) return asked.future.get();
  while (true) {
    auto reply = asked.future.get(kTick);
    if (!has_timed_out(reply) || std::chrono::steady_clock::now() >= asked.deadline) return reply;
    on_tick_();
  }
}

template <class Request>
auto ReplayCall::send_command(Request request) const {
  return ask(std::move(request), std::max(left().length(), kLeastTimeToAnswer));
}

template <class T>
Result<T> ReplayCall::await_command(Asked<T>& asked) const {
  auto reply = await(asked);
  if (!has_timed_out(reply)) return reply;
  return reply.error().context("the replay may still act on this call");
}

template <class T, class Request>
Result<T> ReplayCall::command(Request request) const {
  BATON_TRY(check_may_block());
  while (true) {
    auto asked = send_command(is_supervised_ ? Request(request) : std::exchange(request, {}));
    auto reply = await_command(asked);
    if (!is_lost(asked, reply)) return reply;
  }
}

template <class T>
bool ReplayCall::is_lost(const Asked<T>& asked, const Result<T>& reply) const {
  return is_supervised_ && reply.is_err() &&
         replay::is_lost_to_a_restart(table_, reply.error(), !FutureAccess::slot(asked.future));
}

Result<ReplayTurns<std::uint64_t>> ReplayCall::insert(Value records, bool is_stacked,
                                                      std::vector<double> priorities) const {
  BATON_TRY(check_may_block());
  auto send = [is_stacked, given = std::move(priorities)](const ReplayCall& call, Value again) {
    return call.send_command(ReplayTable::Insert{std::move(again), is_stacked, given});
  };
  return ReplayTurns<std::uint64_t>(*this, std::move(send), std::move(records));
}

Result<ReplayTurns<ReplayTable::Appended>> ReplayCall::append(
    Value records, bool is_stacked, replay::EpisodeMoves moves,
    std::vector<double> priorities) const {
  BATON_TRY(check_may_block());
  auto send = [is_stacked, planned = std::move(moves), given = std::move(priorities)](
                  const ReplayCall& call, Value again) {
    return call.send_command(ReplayTable::Append{std::move(again), is_stacked, planned, given});
  };
  return ReplayTurns<ReplayTable::Appended>(*this, std::move(send), std::move(records));
}

Result<ReplayTurns<ReplayBatch>> ReplayCall::sample(std::uint64_t count) const {
  BATON_TRY(check_may_block());
  const auto send = [count](const ReplayCall& call, const Value& /*none*/) {
    return call.send_command(ReplayTable::Sample{count});
  };
  return ReplayTurns<ReplayBatch>(*this, send, {});
}

Result<std::uint64_t> ReplayCall::update(std::vector<std::uint64_t> keys,
                                         std::vector<double> priorities) const {
  return command<std::uint64_t>(ReplayTable::Update{std::move(keys), std::move(priorities)});
}

Result<void> ReplayCall::close() const { return command<void>(ReplayTable::Close{}); }

Result<ReplayStats> ReplayCall::stats() const { return command<ReplayStats>(ReplayTable::Count{}); }

template <class T>
Result<std::optional<T>> ReplayTurns<T>::advance() {
  if (turn_) {
    const auto woken = call_.await(*turn_);
    if (woken.is_err() && !call_.is_lost(*turn_, woken)) {
      return has_timed_out(woken) ? timed_out() : woken.error();
    }
    turn_.reset();
    try_ = send_(call_, std::exchange(not_yet_.records, {}));
    return std::nullopt;
  }
  auto reply = call_.await_command(try_);
  if (call_.is_lost(try_, reply)) {
    try_ = send_(call_, replay::keep_for_a_retry(kept_));
    return std::nullopt;
  }
  auto outcome = BATON_TRY(std::move(reply));
  if (auto* done = std::get_if<T>(&outcome)) return std::optional(std::move(*done));
  not_yet_ = std::get<ReplayTable::NotYet>(std::move(outcome));
  if (call_.left().length().count() == 0) return timed_out();
  turn_ = call_.ask(not_yet_.turn, call_.left());
  return std::nullopt;
}

template <class T>
Result<T> ReplayTurns<T>::finish() try {
  while (true) {
    auto done = advance();
    if (done.is_err()) {
      abandon();
      return std::move(done).error();
    }
    if (*done) return **std::move(done);
  }
} catch (const std::exception&) {  // From `on_tick`.
  abandon();
  throw;
}

template <class T>
void ReplayTurns<T>::abandon() {
  if constexpr (std::same_as<T, ReplayBatch>) {
    const auto returner = std::make_shared<BatchReturner>(call_.table_);
    // It waits so that, as a rule, the batch is back before this caller's next sample.
    returner->put_back(try_.future.get(kLeastTimeToAnswer), kLeastTimeToAnswer);
    relay_reply(std::exchange(FutureAccess::slot(try_.future), nullptr), Responder(returner));
  }
}

template <class T>
std::shared_ptr<ReplySlot> ReplayTurns<T>::awaited() {
  return turn_ ? FutureAccess::slot(turn_->future) : FutureAccess::slot(try_.future);
}

template <class T>
Error ReplayTurns<T>::timed_out() const {
  return {ErrorKind::timed_out, fmt::format("timed out waiting in {} for {}",
                                            in_quotes(call_.table_.name()), not_yet_.reason)};
}

template class ReplayTurns<std::uint64_t>;
template class ReplayTurns<ReplayTable::Appended>;
template class ReplayTurns<ReplayBatch>;

}  // namespace baton::detail
