#include "patterns/src/replay/new_steps.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {

Result<NewSteps> NewSteps::take(const Node& node, Value& records, EpisodeMoves& moves,
                                const Episodes& episodes) {
  auto* const parts = records.get_if<Value::List>();
  const auto is_unknown = [&](const auto& end) { return end.cursor >= moves.cursors.size(); };
  if (parts == nullptr || parts->size() != 1 + moves.ends.size() ||
      moves.stepping > moves.cursors.size() || std::ranges::any_of(moves.ends, is_unknown) ||
      (moves.stepping == 0 && !parts->front().is_none())) {
    return Error(ErrorKind::invalid_argument, "the steps of an append belong to no environment");
  }
  NewSteps made;
  made.moves_ = &moves;
  if (moves.stepping != 0) made.steps_ = &parts->front();
  for (std::size_t part = 1; const auto& end : moves.ends) {
    const Last last{.fields = &(*parts)[part++],
                    .cursor = &moves.cursors[end.cursor],
                    .kind = end.is_terminated ? RowKind::terminated : RowKind::truncated};
    if (last.cursor->step != 0 || end.cursor < moves.stepping) made.lasts_.push_back(last);
  }
  for (Value& part : *parts) {
    made.rewards_.push_back(BATON_TRY(RewardAsFloat::convert(node, part, episodes.reward)));
  }
  return made;
}

Result<NewSteps::Sizes> NewSteps::check(const Columns& columns, const StepFields& fields,
                                        bool is_stacked, const ReplayOptions& options) const {
  Columns::Rows all{.count = lasts_.size()};
  for (const Last& last : lasts_) {
    const auto rows = rows_of(last, columns);
    if (rows.is_err()) return rows.error().context("the end of an episode");
    if (last.kind == RowKind::truncated) BATON_TRY(fields.check_has_next(*rows, columns));
    all.varying_bytes += rows->varying_bytes;
  }
  if (steps_ == nullptr) return Sizes{.all = std::move(all)};
  auto rows = BATON_TRY(columns.check(*steps_, is_stacked));
  all.count += rows.count;
  all.varying_bytes += rows.varying_bytes;
  const std::uint64_t stepping = moves_->stepping;
  if (moves_->is_vector && rows.count != stepping) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("there are {} steps for {} environments", rows.count, stepping));
  }
  const std::uint64_t needed = Reach(*options.episodes).rows() * stepping;
  if (needed <= columns.capacity()) return Sizes{std::move(rows), std::move(all)};
  return Error(ErrorKind::invalid_argument,
               fmt::format("with {} environments, steps would make way before their records were "
                           "whole: the replay needs room for {} steps at the least",
                           stepping, needed));
}

Result<Columns::Rows> NewSteps::rows_of(const Last& last, const Columns& columns) {
  const Value& given = without_labels(*last.fields);
  const bool is_empty = nesting::part_count(given) == 0 &&
                        (given.is_none() || given.get_if<Value::Map>() != nullptr ||
                         given.get_if<Value::Record>() != nullptr);
  if (!is_empty) return columns.check(*last.fields, false, false);
  Columns::Rows none{.sources = std::vector<Checked>(columns.size()), .count = 1};
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (columns.spec(column).kind != Kind::fixed) none.varying_bytes += VaryingColumn::kBytesPerRow;
  }
  return none;
}

void NewSteps::give_back() {
  for (RewardAsFloat& reward : rewards_) reward.undo();
}

}  // namespace baton::detail::replay
