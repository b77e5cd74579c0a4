#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "baton/episodes.hpp"
#include "patterns/src/replay/selector.hpp"

// All writers share one ring of rows. A row is a step, or the observation that ends an episode, and
// is linked to its neighbours in that episode. The record with a row's key starts at that row, and
// can be sampled while the ring holds every row that the record is made of.

namespace baton::detail::replay {

enum class RowKind : std::uint8_t { step = 0, truncated = 1, terminated = 2 };

/// What is known of a row when it is written. None of it changes later.
struct RowFacts {
  std::uint64_t episode = 0;  ///< Random.
  std::uint64_t step = 0;     ///< How many came before it in its episode.
  std::uint32_t back = 0;     ///< Its key less that of the row before it, or 0 if none is linked.
  RowKind kind = RowKind::step;
};

/// Where a writer is in an episode. The writer keeps it, so a writer's death leaves nothing here.
struct Cursor {
  std::uint64_t episode = 0;
  std::uint64_t step = 0;      ///< The next one's.
  std::uint64_t previous = 0;  ///< A key, which counts only if its row agrees with the rest.
};
BATON_MESSAGE_NAMED(Cursor, "baton.replay.Cursor", episode, step, previous)

/// How many rows a record takes, around the one at which it starts.
struct Reach {
  explicit Reach(const Episodes& episodes);

  [[nodiscard]] std::uint64_t rows() const noexcept { return behind + 1 + ahead; }

  std::uint64_t length;  ///< Its transitions.
  std::uint64_t behind = 0;
  std::uint64_t ahead;
};

/// The links between rows. It tells the selector which records are whole.
class EpisodeIndex {
 public:
  /// Of the rows from a record's start on.
  struct Extent {
    std::uint64_t steps = 0;
    bool is_terminated = false;  ///< By the row after those.
  };

  EpisodeIndex(const Episodes& episodes, std::uint64_t capacity)
      : reach_(episodes),
        stride_(episodes.stride),
        pads_sequences_(episodes.pad_sequences),
        rows_(capacity) {}

  /// Takes rows in the order of their keys, each once `selector` has it. A link is dropped unless
  /// it leads to the step before in the same episode, and nothing else has followed that.
  void add(std::uint64_t key, RowFacts facts, Selector& selector);
  /// The same for the row at `cursor`, which it moves on.
  void add(std::uint64_t key, Cursor& cursor, RowKind kind, Selector& selector);
  /// Call it before `selector` forgets them.
  void forget_oldest(std::uint64_t count, Selector& selector) const;

  [[nodiscard]] const RowFacts& facts(std::uint64_t key) const { return row(key).facts; }
  [[nodiscard]] const Reach& reach() const noexcept { return reach_; }
  /// Fails with `invalid_argument` for a batch of too many steps, and for a sample that would wait
  /// though every row has been written over since a record last became whole.
  [[nodiscard]] Result<void> check_can_give(std::uint64_t count, const Selector& selector) const;

  /// Fills `window`, which has `reach().rows()` places, with the keys around a record that can be
  /// sampled. The places outside its episode get `kNoKey`.
  Extent find_window(std::uint64_t key, std::span<std::uint64_t> window) const;

 private:
  struct Row {
    RowFacts facts;
    std::uint32_t forward = 0;  // As `back`.
  };

  [[nodiscard]] const Row& row(std::uint64_t key) const { return rows_[key % rows_.size()]; }
  [[nodiscard]] bool may_follow(std::uint64_t key, const RowFacts& facts,
                                std::uint64_t oldest) const;
  /// Moves `key` back by `count` steps. False if a row on the way is gone or was never linked.
  bool go_back(std::uint64_t& key, std::uint64_t count, std::uint64_t oldest) const;
  void admit_if_it_has_history(std::uint64_t key, Selector& selector);
  void admit_tail(std::uint64_t last_key, Selector& selector);

  Reach reach_;
  std::uint64_t stride_;
  bool pads_sequences_;
  std::vector<Row> rows_;
  std::uint64_t rows_since_record_ = 0;
};

}  // namespace baton::detail::replay
