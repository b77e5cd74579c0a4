#pragma once

#include <cstdint>
#include <span>

#include "patterns/src/replay/columns.hpp"
#include "patterns/src/replay/copy_threads.hpp"
#include "patterns/src/replay/episode_index.hpp"
#include "patterns/src/replay/step_fields.hpp"

namespace baton::detail::replay {

/// Puts together the records with `keys`, which can all be sampled, as `Episodes` describes them.
Result<Value> read_episode_records(const Node& node, const Episodes& episodes,
                                   const StepFields& fields, const EpisodeIndex& index,
                                   Columns& columns, CopyThreads& threads,
                                   std::span<const std::uint64_t> keys);

}  // namespace baton::detail::replay
