#include "patterns/src/replay/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "patterns/src/replay/episode_records.hpp"
#include "patterns/src/replay/loading.hpp"
#include "patterns/src/replay/retry.hpp"

namespace baton::detail {
namespace {

using replay::Columns;
using replay::replay_is_closed;

/// How often every waiter is woken, which forgets those that have died or given up.
constexpr std::chrono::seconds kSweepPeriod{5};

}  // namespace

Result<ReplayTable::Outcome<std::uint64_t>> ReplayTable::handle(Insert request, Context& context) {
  if (is_closed_) return replay_is_closed();
  if (episodes_) {
    return Error(ErrorKind::invalid_argument,
                 "a replay that has episodes takes its steps from a writer, and no inserts");
  }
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
  BATON_TRY(store(columns, rows, request.priorities, context));
  if (first) columns_ = std::move(first);
  finish_writes_after_reply(context);
  wake(context);
  return keys_.of(key);
}

Result<ReplayTable::Outcome<ReplayTable::Appended>> ReplayTable::handle(Append request,
                                                                        Context& context) {
  if (is_closed_) return replay_is_closed();
  if (!episodes_) {
    return Error(ErrorKind::invalid_argument,
                 "only a replay that was made with episodes takes steps from a writer");
  }
  const Node& node = context.node();
  auto steps =
      BATON_TRY(replay::NewSteps::take(node, request.records, request.moves, *options_.episodes));
  const std::uint64_t key = selector_.end();
  if (steps.steps() == nullptr && (!columns_ || steps.lasts().empty())) {
    return Appended{keys_.of(key), std::move(request.moves.cursors)};
  }
  std::optional<Columns> first;
  if (!columns_) {
    first = BATON_TRY(Columns::allocate(node, *steps.steps(), request.is_stacked, options_));
  }
  Columns& columns = first ? *first : *columns_;
  if (first || !fields_) fields_ = BATON_TRY(replay::StepFields::find(*options_.episodes, columns));
  const auto [rows, all] = BATON_TRY(steps.check(columns, *fields_, request.is_stacked, options_));
  if (steps.steps() != nullptr) BATON_TRY(check_count(rows.count, true));
  if (!request.priorities.empty()) BATON_TRY(selector_.check(request.priorities, rows.count));

  BATON_TRY(columns.admit(all, selector_.oldest(), key));
  const AwaitTurn turn{.to_insert = true, .count = all.count, .bytes = all.varying_bytes};
  if (obstacle(turn) != nullptr) {
    steps.give_back();
    return not_yet(turn, std::move(request.records));
  }
  const auto stored = store_episodes(columns, rows, steps, request, context);
  if (first && selector_.end() != key) columns_ = std::move(first);
  BATON_TRY(stored);
  finish_writes_after_reply(context);
  wake(context);
  return Appended{keys_.of(key), std::move(request.moves.cursors)};
}

Result<void> ReplayTable::store(Columns& columns, const Columns::Rows& rows,
                                std::span<const double> priorities, Context& context) {
  if (is_fifo()) {
    BATON_TRY(reserve(context.node(), rows.count));
  } else {
    forget_oldest(columns, columns.excess(rows.count, rows.varying_bytes, selector_.oldest(),
                                          selector_.end()));
  }
  BATON_TRY(columns.write(rows, selector_.end()));
  selector_.add(rows.count, priorities);
  keys_.mark_given(selector_.end());
  return {};
}

Result<void> ReplayTable::store_episodes(Columns& columns, const Columns::Rows& rows,
                                         const replay::NewSteps& steps, Append& request,
                                         Context& context) {
  std::uint64_t key = selector_.end();
  if (rows.count != 0) BATON_TRY(store(columns, rows, request.priorities, context));
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    replay::Cursor& cursor = request.moves.cursors[row % request.moves.stepping];
    episodes_->add(key++, cursor, replay::RowKind::step, selector_);
  }
  for (const auto& last : steps.lasts()) {
    BATON_TRY(store(columns, BATON_TRY(replay::NewSteps::rows_of(last, columns)), {}, context));
    episodes_->add(key++, *last.cursor, last.kind, selector_);
  }
  return {};
}

void ReplayTable::forget_oldest(Columns& columns, std::uint64_t count) {
  saves_.keep_rows_before(selector_.oldest() + count);
  if (episodes_) episodes_->forget_oldest(count, selector_);
  selector_.forget_oldest(count);
  columns.drop_before(selector_.oldest());
}

Result<Value> ReplayTable::read(const Node& node, std::span<const std::uint64_t> keys) {
  if (!episodes_) return columns_->read(node, keys);
  if (!fields_) fields_ = BATON_TRY(replay::StepFields::find(*options_.episodes, *columns_));
  return read_episode_records(node, *options_.episodes, *fields_, *episodes_, *columns_,
                              copy_threads_, keys);
}

Result<ReplayTable::Outcome<ReplayBatch>> ReplayTable::handle(Sample request, Context& context) {
  BATON_TRY(check_count(request.count, is_fifo()));
  if (episodes_) BATON_TRY(episodes_->check_can_give(request.count, selector_));
  AwaitTurn turn{.count = request.count};
  if (is_closed_ && is_fifo()) turn.count = std::min(turn.count, selector_.size());
  if (is_closed_ && (is_fifo() ? turn.count == 0 : obstacle(turn) != nullptr)) {
    return replay_is_closed();
  }
  if (obstacle(turn) != nullptr) {
    wanted_ = std::max(wanted_, turn.count);
    wake(context);
    return not_yet(turn);
  }

  ReplayBatch batch = selector_.choose(turn.count);
  batch.records = BATON_TRY(read(context.node(), batch.keys));
  if (is_fifo()) forget_oldest(*columns_, turn.count);
  keys_.make_public(batch.keys);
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
  wake(context, is_closed_ && !saves_.is_behind());
  return std::move(future);
}

Result<std::uint64_t> ReplayTable::handle(Update request) {
  keys_.make_private(request.keys, request.priorities, selector_.end());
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
  return {.size = selector_.drawable(),
          .inserted = selector_.admitted(),
          .sampled = sampled_,
          .bytes = columns_ ? columns_->bytes() : 0};
}

Future<void> ReplayTable::handle(const Load& request, Context& context) {
  return replay::load_contents(request.path, contents(), context);
}

Result<void> ReplayTable::check_count(std::uint64_t count, bool has_to_fit) const {
  const auto most = has_to_fit ? std::min(options_.capacity, Replay::kMaxBatch) : Replay::kMaxBatch;
  if (count != 0 && count <= most) return {};
  return Error(
      ErrorKind::invalid_argument,
      fmt::format("a batch for this replay has from 1 to {} records, not {}", most, count));
}

bool ReplayTable::has_enough() const {
  const bool is_full =
      columns_ && (selector_.size() == columns_->capacity() || selector_.oldest() != 0);
  return selector_.drawable() >= (is_full ? 1 : options_.min_size);
}

double ReplayTable::surplus() const {
  const double earning =
      static_cast<double>(selector_.admitted()) - static_cast<double>(options_.min_size);
  return (earning * options_.samples_per_insert) - static_cast<double>(sampled_) + surplus_offset_;
}

// The limit is on where each side stands before its call, and not after. So it never holds up both,
// whatever the sizes of their batches.
const char* ReplayTable::obstacle(AwaitTurn turn) const {
  const bool drops_rows = turn.to_insert != is_fifo();
  if (drops_rows && saves_.is_behind()) return "a save to catch up";
  const std::uint64_t size = selector_.size();
  if (is_fifo() && turn.to_insert) {
    // While a sampler waits too, only this writer can let either go on.
    const bool is_full = columns_ && columns_->excess(turn.count, turn.bytes, selector_.oldest(),
                                                      selector_.end()) != 0;
    return is_full && size >= wanted_ ? "room" : nullptr;
  }
  if (is_fifo()) return size < turn.count ? "enough records" : nullptr;
  if (!has_enough()) return turn.to_insert ? nullptr : "min_size records";
  if (options_.samples_per_insert == 0) return nullptr;
  if (turn.to_insert) return surplus() > options_.tolerance ? "samplers to catch up" : nullptr;
  return surplus() < -options_.tolerance ? "writers to catch up" : nullptr;
}

ReplayTable::NotYet ReplayTable::not_yet(AwaitTurn turn, Value records) const {
  return {turn,
          fmt::format("{}: it holds {} of {}, after {} inserted and {} sampled", obstacle(turn),
                      selector_.drawable(), options_.capacity, selector_.admitted(), sampled_),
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
