#include "patterns/src/replay/path_claim.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <optional>
#include <thread>

namespace baton::detail::replay {
namespace {

/// A claim locks two bytes, and gives up the first as it begins to leave.
constexpr off_t kStayingBytes = 1;
constexpr off_t kClaimedBytes = 2;
/// The process of a replay whose program has just been killed is gone by then.
constexpr std::chrono::seconds kPatienceWithHolder{2};
constexpr std::chrono::milliseconds kBetweenClaims{10};

struct flock first_bytes(short type, off_t count) {
  struct flock range = {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_len = count;
  return range;
}

/// Beside the file that a save replaces, which a link may name.
std::string lock_path_of(std::filesystem::path path) {
  constexpr std::size_t kLongestStem = 240;
  std::error_code missing;
  if (auto real = std::filesystem::canonical(path, missing); !missing) path = std::move(real);
  return path.parent_path() / ("." + path.filename().string().substr(0, kLongestStem) + ".lock");
}

/// A claim removes its file as it ends, and a lock on a removed file keeps nobody out.
bool is_still_named(const File& file, const std::string& name) {
  struct stat opened = {};
  struct stat named = {};
  return ::fstat(file.get(), &opened) == 0 && ::stat(name.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

/// The process that holds the path, unless it is leaving.
std::optional<pid_t> staying_holder(const File& file) {
  auto range = first_bytes(F_WRLCK, kStayingBytes);
  if (::fcntl(file.get(), F_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  // A killed process keeps its locks while its memory is freed, but has no executable by then.
  const auto folder = fmt::format("/proc/{}/", range.l_pid);
  const bool is_dying = ::access(folder.c_str(), F_OK) == 0 &&
                        ::access((folder + "exe").c_str(), F_OK) != 0 && errno == ENOENT;
  return is_dying ? std::nullopt : std::optional(range.l_pid);
}

}  // namespace

Result<PathClaim> PathClaim::take(const std::string& path, const Context& context) {
  const std::string name = lock_path_of(path);
  const auto latest = std::chrono::steady_clock::now() + kPatienceWithHolder;
  while (!context.is_cancelled()) {
    File file(::open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file) return system_error("open its lock file", errno);
    auto range = first_bytes(F_WRLCK, kClaimedBytes);
    const bool is_locked = ::fcntl(file.get(), F_SETLK, &range) == 0;
    // Any other failure means a file system without locks, which must still be usable.
    const bool is_held = !is_locked && (errno == EAGAIN || errno == EACCES);
    if (!is_held && is_still_named(file, name)) return PathClaim(name, std::move(file));
    const auto holder = staying_holder(file);
    if (holder && std::chrono::steady_clock::now() >= latest) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("another supervised replay, in process {}, saves there: end that "
                               "one, or give another path",
                               *holder));
    }
    std::this_thread::sleep_for(kBetweenClaims);
  }
  return Error(ErrorKind::cancelled, "the start was cancelled");
}

PathClaim::~PathClaim() {
  if (file_ && is_still_named(file_, name_)) ::unlink(name_.c_str());
}

void PathClaim::begin_leaving() const {
  auto range = first_bytes(F_UNLCK, kStayingBytes);
  ::fcntl(file_.get(), F_SETLK, &range);
}

}  // namespace baton::detail::replay
