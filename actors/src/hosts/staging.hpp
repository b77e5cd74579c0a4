#pragma once

#include <functional>

#include "actors/src/hosts/node_parts.hpp"
#include "baton/detail/storage.hpp"

namespace baton::detail::hosts {

/// Brings a device storage to where the host can read it, after the work that has been queued on
/// it. `done` is called on another thread, with a storage of the same bytes or with the failure.
void stage(const NodeParts& node, StorageRef storage, std::function<void(Result<StorageRef>)> done);

}  // namespace baton::detail::hosts
