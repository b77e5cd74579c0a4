#pragma once

#include "actors/src/inspection/snapshot.hpp"

// These take only locks under which no user code runs, so a stuck handler delays none.

namespace baton::detail {

class SlabPool;

/// The node as it is now, with what matters most first in each list.
Snapshot observe(Core& core);

/// Its pools, and who holds what of whose.
void observe_memory(Core& core, Snapshot& snapshot);

/// Who holds the blocks of one of its pools, the most first. With null, of the host pool.
std::vector<Snapshot::Share> holders_of(Core& core, const SlabPool* pool);

}  // namespace baton::detail
