#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/column_spec.hpp"
#include "patterns/src/replay/public_keys.hpp"

// What the blocks of a replay's file hold. docs/replay-files.md describes it, and every later
// release must read it. Keys here are the table's own.

namespace baton::detail::replay {

/// All but the rows.
struct Description {
  ReplayOptions options;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::vector<PublicKeys::Jump> jumps;
  std::uint64_t inserted = 0;
  std::uint64_t sampled = 0;
  double surplus_offset = 0;
  double highest_priority = 1;
  std::vector<std::uint64_t> random;
  std::uint64_t rows = 0;  ///< `Columns::capacity`, or 0 before the first insert.
  std::vector<ColumnSpec> columns;
  Value form;  ///< From `form_to_file`.
};

struct RowBlock {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::vector<RawRows> columns;
  std::vector<double> weights;
  // The `RowFacts`.
  std::vector<std::uint64_t> episodes;
  std::vector<std::uint64_t> steps;
  std::vector<std::uint32_t> backs;
  std::vector<std::uint8_t> ends;
};

Value item_of(ReplayOptions options);
Value item_of(Description description);
Value item_of(RowBlock block);

// These check only that each field has its type.
Result<ReplayOptions> options_in(Value item);
Result<Description> description_in(Value item);
Result<RowBlock> row_block_in(Value item);

/// An option that decides what is stored, with two values as text.
struct OptionConflict {
  std::string name;
  std::string saved;
  std::string given;
};

std::optional<OptionConflict> find_conflict(ReplayOptions saved, ReplayOptions given);

}  // namespace baton::detail::replay
