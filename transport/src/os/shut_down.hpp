#pragma once

#include "baton/error.hpp"

namespace baton::detail {

/// What a node answers once it has shut down.
inline Error shut_down() { return {ErrorKind::closed, "the node has shut down"}; }

}  // namespace baton::detail
