#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "patterns/src/batching/varying.hpp"

// Which of the requests that are due run together, and the batch that they make.

namespace baton::detail::batching {

/// The indices of the requests that go first. That is all of them, in order, unless the batch would
/// be mostly padding or too long for a message. Then it is the smallest.
std::vector<std::size_t> first_to_run(std::span<const Request> requests);

/// The half of two or more requests that is smaller in bytes.
std::vector<std::size_t> smaller_half(std::span<const Request> requests);

/// Consumes requests that are alike. Empty, and they are left as they were, if they are several and
/// the pool has no room for them padded.
Result<std::optional<Value>> join(std::span<Request> requests, const Node& node,
                                  const BatchOptions& options);

}  // namespace baton::detail::batching
