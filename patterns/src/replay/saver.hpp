#pragma once

#include <string>

#include "baton/replay.hpp"
#include "patterns/src/replay/snapshot.hpp"

namespace baton::detail::replay {

Error failed_save(const std::string& path, const Error& cause);

/// Fails with `invalid_argument` for a path that is empty or has a NUL.
Result<std::string> absolute_path(const std::string& path);

/// Writes the pieces that `next` gives, and then puts the file in place unless `check` fails.
Result<void> write_pieces(const std::string& path, std::uint64_t least_size,
                          FunctionRef<Result<FilePiece>()> next, FunctionRef<Result<void>()> check);

/// A save that an actor in this process is carrying out. The actor ends with it.
struct RunningSave {
  AnyRef saver;
  Future<void> done;
};

Result<RunningSave> start_save(const ActorRef<ReplayTable>& table, const std::string& path,
                               Timeout timeout);

}  // namespace baton::detail::replay
