#pragma once

#include <tuple>

#include "baton/weights.hpp"

// Tied tensors: the same elements under several names.

namespace baton::detail::weights {

/// Equal for two tensors that are the same elements.
using TieKey = std::tuple<const void*, DType, std::vector<std::int64_t>, std::vector<std::int64_t>>;

TieKey tie_key_of(const Tensor& tensor);

/// The metadata by which a file records the ties among `tensors`.
std::map<std::string, std::string> describe_ties(const std::map<std::string, Tensor>& tensors);

/// Takes those entries out of the metadata, and makes one tensor of each pair that they name. A
/// pair stays apart if it is on two devices, or if another tool has changed one of the two.
Result<void> restore_ties(WeightsVersion& version, const Node& node);

}  // namespace baton::detail::weights
