#pragma once

#include <optional>
#include <string>

#include "baton/context.hpp"
#include "patterns/src/replay/contents.hpp"

namespace baton::detail::replay {

/// Fills a new table from the file, and stops if the future is cancelled. The table is fit for
/// no other request until that has succeeded.
Future<void> load_contents(const std::string& path, Contents contents, Context& context);

struct RunningLoad {
  Replay replay;  ///< To be dropped unless the load succeeds.
  Future<void> done;
};

/// Starts a table with the file's options, and has it load the rest.
Result<RunningLoad> start_load(const Node& node, const std::string& path,
                               std::optional<Device> device);

}  // namespace baton::detail::replay
