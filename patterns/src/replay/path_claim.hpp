#pragma once

#include <string>

#include "baton/context.hpp"
#include "baton/detail/file.hpp"

namespace baton::detail::replay {

/// Keeps other supervised replays off a path, by locks on a hidden file beside it. They are POSIX
/// record locks, which end with the process and which a fork does not get. So a process may have
/// only one claim.
class PathClaim {
 public:
  /// Waits for a holder that is leaving, and fails with `invalid_argument` if one stays.
  static Result<PathClaim> take(const std::string& path, const Context& context);

  PathClaim(PathClaim&&) noexcept = default;
  PathClaim& operator=(PathClaim&&) = delete;
  ~PathClaim();

  /// Has the next one wait for the end of this claim, however long the last save takes.
  void begin_leaving() const;

 private:
  PathClaim(std::string name, File file) : name_(std::move(name)), file_(std::move(file)) {}

  std::string name_;
  File file_;
};

}  // namespace baton::detail::replay
