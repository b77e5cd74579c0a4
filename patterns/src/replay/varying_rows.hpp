#pragma once

#include <cstdint>

#include "patterns/src/replay/column_spec.hpp"
#include "patterns/src/replay/leaves.hpp"

namespace baton::detail::replay {

/// Fills `checked.rows` from `leaf`, if that fits a column of varying length with `spec`.
///
/// Stacked strings are a list or packed. Stacked arrays are a list, a `Padded`, or one tensor.
Result<void> find_varying_rows(const Leaf& leaf, bool is_stacked, const ColumnSpec& spec,
                               Checked& checked);

}  // namespace baton::detail::replay
