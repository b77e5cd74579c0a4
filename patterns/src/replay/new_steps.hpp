#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "patterns/src/replay/columns.hpp"
#include "patterns/src/replay/episode_index.hpp"
#include "patterns/src/replay/step_fields.hpp"

namespace baton::detail::replay {

/// What one call of a writer does to its episodes.
struct EpisodeMoves {
  struct End {
    std::uint64_t cursor = 0;  ///< Its place in `cursors`.
    bool is_terminated = false;
  };

  std::vector<Cursor> cursors;
  std::uint64_t stepping = 0;  ///< How many of the first cursors get steps.
  bool is_vector = false;      ///< Whether each gets one. Otherwise the only one gets all.
  std::vector<End> ends;
};
BATON_MESSAGE_NAMED(EpisodeMoves::End, "baton.replay.End", cursor, is_terminated)
BATON_MESSAGE_NAMED(EpisodeMoves, "baton.replay.EpisodeMoves", cursors, stepping, is_vector, ends)

/// The steps and the ends that an append brings. It points into the request.
class NewSteps {
 public:
  struct Last {
    Value* fields;
    Cursor* cursor;
    RowKind kind;
  };

  struct Sizes {
    Columns::Rows steps;
    Columns::Rows all;  ///< Only the counts, of those and the ends together.
  };

  /// `records` is a list: the steps or none, and then the last observation for each of the ends.
  static Result<NewSteps> take(const Node& node, Value& records, EpisodeMoves& moves,
                               const Episodes& episodes);

  /// Null if the append only ends episodes.
  [[nodiscard]] Value* steps() const noexcept { return steps_; }
  /// Without the ends of episodes that have no step.
  [[nodiscard]] const std::vector<Last>& lasts() const noexcept { return lasts_; }

  /// Fails unless the steps and all the ends suit the columns.
  Result<Sizes> check(const Columns& columns, const StepFields& fields, bool is_stacked,
                      const ReplayOptions& options) const;
  static Result<Columns::Rows> rows_of(const Last& last, const Columns& columns);

  /// Leaves the records as they came, for a writer that has to wait.
  void give_back();

 private:
  const EpisodeMoves* moves_ = nullptr;
  Value* steps_ = nullptr;
  std::vector<Last> lasts_;
  std::vector<RewardAsFloat> rewards_;
};

}  // namespace baton::detail::replay
