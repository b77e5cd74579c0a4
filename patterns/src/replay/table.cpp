#include "patterns/src/replay/table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::detail {
namespace {

using replay::Columns;

/// How often every waiter is woken, which forgets those that have died or given up.
constexpr std::chrono::seconds kSweepPeriod{5};

Error replay_is_closed() { return {ErrorKind::closed, "the replay has been closed"}; }

}  // namespace

Result<ReplayTable::Outcome<std::uint64_t>> ReplayTable::handle(Insert request, Context& context) {
  if (is_closed_) return replay_is_closed();
  std::optional<Columns> first;  // A record that is refused decides nothing.
  if (!columns_) {
    first =
        BATON_TRY(Columns::allocate(context.node(), request.records, request.is_stacked, options_));
  }
  Columns& columns = first ? *first : *columns_;
  const auto rows = BATON_TRY(columns.check(request.records, request.is_stacked));
  BATON_TRY(check_count(rows.count, true));
  if (!request.priorities.empty()) BATON_TRY(selector_.check(request.priorities, rows.count));

  BATON_TRY(columns.admit(rows, selector_.oldest(), selector_.end()));
  const AwaitTurn turn{.to_insert = true, .count = rows.count, .bytes = rows.varying_bytes};
  if (obstacle(turn) != nullptr) return not_yet(turn, std::move(request.records));

  const std::uint64_t key = selector_.end();
  if (is_fifo()) {
    BATON_TRY(reserve(context.node(), rows.count));
  } else {
    selector_.forget_oldest(columns.excess(rows.count, turn.bytes, selector_.oldest(), key));
    columns.drop_before(selector_.oldest());
  }
  BATON_TRY(columns.write(rows, key));
  selector_.add(rows.count, request.priorities);
  if (first) columns_ = std::move(first);
  finish_writes_after_reply(context);
  wake(context);
  return key;
}

Result<ReplayTable::Outcome<ReplayBatch>> ReplayTable::handle(Sample request, Context& context) {
  BATON_TRY(check_count(request.count, is_fifo()));
  AwaitTurn turn{.count = request.count};
  if (is_closed_ && is_fifo()) turn.count = std::min(turn.count, selector_.size());
  if (is_closed_ && (turn.count == 0 || obstacle(turn) != nullptr)) return replay_is_closed();
  if (obstacle(turn) != nullptr) {
    wanted_ = std::max(wanted_, turn.count);
    wake(context);
    return not_yet(turn);
  }

  ReplayBatch batch = selector_.choose(turn.count);
  batch.records = BATON_TRY(columns_->read(context.node(), batch.keys));
  if (is_fifo()) selector_.forget_oldest(turn.count);
  columns_->drop_before(selector_.oldest());
  sampled_ += turn.count;
  wanted_ = 0;
  for (const Waiter& waiter : waiters_) {
    if (!waiter.turn.to_insert) wanted_ = std::max(wanted_, waiter.turn.count);
  }
  wake(context);
  return batch;
}

Future<void> ReplayTable::handle(AwaitTurn turn, Context& context) {
  auto [promise, future] = context.defer<void>();
  if (!turn.to_insert) wanted_ = std::max(wanted_, turn.count);
  waiters_.push_back({turn, std::move(promise)});
  wake(context, is_closed_);
  return std::move(future);
}

Result<std::uint64_t> ReplayTable::handle(const Update& request) {
  return selector_.update(request.keys, request.priorities);
}

Result<void> ReplayTable::handle(PutBack request, Context& context) {
  if (!is_fifo() || !columns_) return {};
  const auto rows = BATON_TRY(columns_->check(request.records, true));
  if (rows.count > selector_.oldest()) {
    return Error(ErrorKind::invalid_argument, "more records were put back than had been sampled");
  }
  BATON_TRY(reserve(context.node(), rows.count));
  BATON_TRY(columns_->write(rows, selector_.oldest() - rows.count));
  selector_.recall(rows.count);
  sampled_ -= rows.count;
  columns_->finish_writes();
  wake(context);
  return {};
}

Result<void> ReplayTable::reserve(const Node& node, std::uint64_t more) {
  if (!columns_) return {};
  const auto reserved =
      columns_->reserve(node, selector_.size() + more, selector_.oldest(), selector_.end());
  if (reserved.is_ok()) return {};
  return reserved.error().context("the replay's capacity is too small for its batches together");
}

void ReplayTable::finish_writes_after_reply(Context& context) {
  if (!columns_->has_unfinished_writes()) return;
  ContextAccess::put_off(context, kNoWait, [this] { columns_->finish_writes(); });
}

void ReplayTable::handle(Close /*request*/, Context& context) {
  is_closed_ = true;
  wake(context, true);
}

ReplayStats ReplayTable::handle(Count /*request*/) const {
  return {.size = selector_.size(),
          .inserted = selector_.end(),
          .sampled = sampled_,
          .bytes = columns_ ? columns_->bytes() : 0};
}

Result<void> ReplayTable::check_count(std::uint64_t count, bool has_to_fit) const {
  const auto most = has_to_fit ? std::min(options_.capacity, Replay::kMaxBatch) : Replay::kMaxBatch;
  if (count != 0 && count <= most) return {};
  return Error(
      ErrorKind::invalid_argument,
      fmt::format("a batch for this replay has from 1 to {} records, not {}", most, count));
}

double ReplayTable::surplus() const {
  const double earning =
      static_cast<double>(selector_.end()) - static_cast<double>(options_.min_size);
  return (earning * options_.samples_per_insert) - static_cast<double>(sampled_);
}

// The limit is on where each side stands before its call, and not after. So it never holds up both,
// whatever the sizes of their batches.
const char* ReplayTable::obstacle(AwaitTurn turn) const {
  const std::uint64_t size = selector_.size();
  if (is_fifo() && turn.to_insert) {
    // While a sampler waits too, only this writer can let either go on.
    const bool is_full = columns_ && columns_->excess(turn.count, turn.bytes, selector_.oldest(),
                                                      selector_.end()) != 0;
    return is_full && size >= wanted_ ? "room" : nullptr;
  }
  if (is_fifo()) return size < turn.count ? "enough records" : nullptr;
  // Once records have made way, `max_bytes` may keep it below `min_size` for good.
  if (size < options_.min_size && selector_.oldest() == 0)
    return turn.to_insert ? nullptr : "min_size records";
  if (options_.samples_per_insert == 0) return nullptr;
  if (turn.to_insert) return surplus() > options_.tolerance ? "samplers to catch up" : nullptr;
  return surplus() < -options_.tolerance ? "writers to catch up" : nullptr;
}

ReplayTable::NotYet ReplayTable::not_yet(AwaitTurn turn, Value records) const {
  return {turn,
          fmt::format("{}: it holds {} of {}, after {} inserted and {} sampled", obstacle(turn),
                      selector_.size(), options_.capacity, selector_.end(), sampled_),
          std::move(records)};
}

void ReplayTable::wake(Context& context, bool everyone) {
  std::erase_if(waiters_, [&](Waiter& waiter) {
    if (!everyone && obstacle(waiter.turn) != nullptr) return false;
    waiter.promise.reply();
    return true;
  });
  if (waiters_.empty() && sweep_) {
    context.cancel(*std::exchange(sweep_, std::nullopt));
  } else if (!waiters_.empty() && !sweep_) {
    sweep_ = context.every(kSweepPeriod, [this](Context& later) { wake(later, true); });
  }
}

}  // namespace baton::detail
