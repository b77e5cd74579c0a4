#pragma once

#include <cstdint>
#include <optional>

#include "baton/replay.hpp"
#include "patterns/src/replay/columns.hpp"
#include "patterns/src/replay/episode_index.hpp"
#include "patterns/src/replay/public_keys.hpp"
#include "patterns/src/replay/selector.hpp"

namespace baton::detail::replay {

/// The members of a table that its file holds. Only the table's thread may use them.
struct Contents {
  const ReplayOptions& options;
  Selector& selector;
  std::optional<Columns>& columns;
  std::optional<EpisodeIndex>& episodes;
  PublicKeys& keys;
  std::uint64_t& sampled;
  /// Cancels what was earned and sampled before the rate limit last changed.
  double& surplus_offset;
};

}  // namespace baton::detail::replay
