#pragma once

#include <string>
#include <vector>
#include "transport/src/os/ids.hpp"

namespace baton::detail {

class SlabPool;
class Transport;

// Who holds what of whose memory. These take only locks under which no user code runs.

/// Blocks of one kind of memory, and the node at the other end.
struct Share {
  NodeId node = 0;
  std::uint32_t pid = 0;  ///< As that node's PID namespace sees it.
  std::string memory;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;

  friend bool operator==(const Share&, const Share&) = default;
};

inline constexpr std::string_view kHostMemory = "host";
/// `kHostMemory` for null, "page-locked", or a GPU's UUID.
std::string memory_of(const SlabPool* pool);

// Each has the largest first.
/// The node's pools, by holder. It is a holder too.
std::vector<Share> lent_by(Transport& transport);
/// By owner.
std::vector<Share> borrowed_by(Transport& transport);
/// What the node keeps of dead owners' pools. No blocks.
std::vector<Share> pinned_by(Transport& transport);

}  // namespace baton::detail
