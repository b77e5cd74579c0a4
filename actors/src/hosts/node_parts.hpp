#pragma once

#include "actors/src/discovery/directory.hpp"
#include "actors/src/memory/blocked_send_log.hpp"
#include "actors/src/memory/pools.hpp"
#include "actors/src/remote/remotes.hpp"

namespace baton::detail::hosts {

/// What the dealings with other hosts need of their node.
struct NodeParts {
  Runtime& runtime;
  Messaging& messaging;
  Pools& pools;
  Remotes& remotes;  ///< For the proxies of targets that have ended.
  LazyDirectory& directory;
  BlockedSendLog& staging_log;  ///< Of the copies that take GPU tensors to other hosts.
};

}  // namespace baton::detail::hosts
