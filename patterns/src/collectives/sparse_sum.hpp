#pragma once

#include "patterns/src/collectives/staging.hpp"

namespace baton::detail::collectives {

/// The call as it has to be on every rank.
std::string describe_sparse_sum(const SparseTensor& tensor);

/// Gathers every rank's entries, and adds those of each index in rank order. `request` has only
/// the earlier work and the flaw.
Result<SparseTensor> sum_sparse(Backend& backend, Staging& staging, const SparseTensor& tensor,
                                const Request& request);

}  // namespace baton::detail::collectives
