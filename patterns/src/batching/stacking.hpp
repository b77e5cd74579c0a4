#pragma once

#include <optional>
#include <span>

#include "baton/node.hpp"
#include "baton/value.hpp"

// From many requests to one batch.

namespace baton::detail::batching {

/// Makes `request` fit for the functions below, or says why it cannot be stacked. False if it
/// has no tensor or number.
Result<bool> prepare_to_stack(Value& request);

/// Whether two requests differ only in their numbers and their tensors' elements.
bool are_alike(const Value& left, const Value& right);

/// Consumes one or more requests that are alike. Each element is copied once, into `node`'s pool.
Result<Value> stack(std::span<Value* const> requests, const Node& node,
                    std::optional<Device> device);

}  // namespace baton::detail::batching
