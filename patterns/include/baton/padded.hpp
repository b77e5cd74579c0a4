#pragma once

#include "baton/message.hpp"
#include "baton/tensor.hpp"

namespace baton {

/// Tensors of varying length, padded to the longest and stacked.
struct Padded {
  Tensor values;   ///< A row for each.
  Tensor lengths;  ///< `i64`: how long each was before it was padded.
};
BATON_MESSAGE_NAMED(Padded, "baton.Padded", values, lengths);

}  // namespace baton
