#pragma once

#include <vector>

#include "baton/replay.hpp"
#include "patterns/src/replay/column_spec.hpp"

namespace baton::detail::replay {

/// What the first record decides.
struct RecordForm {
  /// Fails as `for_each_leaf` does, and with `invalid_argument` for a name in `options.varying`
  /// that is no field's.
  static Result<RecordForm> of(Value& first, bool is_stacked, const ReplayOptions& options);

  /// For one that comes from a file. Fails with `malformed`.
  [[nodiscard]] Result<void> check();

  Value form;                     ///< The record, with the number of its column for each leaf.
  std::vector<ColumnSpec> specs;  ///< By column.
};

}  // namespace baton::detail::replay
