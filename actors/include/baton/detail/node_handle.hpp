#pragma once

#include <string_view>

#include "baton/node.hpp"

namespace baton::detail {

/// The same node, for what has to outlive the `Node` that it was given. Dropping it shuts nothing
/// down, and after a shutdown its members fail with `closed`.
Node handle_to(const Node& node);

/// Such a handle to the node in this process through which `ref` sends. Fails as a send would.
Result<Node> node_of(const AnyRef& ref);

/// Tells `NodeOptions::on_log` of a failure that no caller can be told of.
void log_error(const Node& node, std::string_view text);

}  // namespace baton::detail
