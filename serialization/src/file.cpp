#include "baton/detail/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "baton/detail/names.hpp"
#include "baton/detail/text.hpp"

namespace baton::detail {
namespace {

constexpr mode_t kNewFileMode = 0666;  // The umask narrows it.

Result<void> check_path(const std::string& path) {
  if (!path.empty() && path.find('\0') == std::string::npos) return {};
  return Error(ErrorKind::invalid_argument, "a path cannot be empty or contain a NUL");
}

Result<void> check_regular(mode_t mode) {
  if (S_ISREG(mode)) return {};
  return Error(ErrorKind::unsupported,
               fmt::format("it is {}, and must be a regular file",
                           S_ISDIR(mode) ? "a directory" : "a pipe, socket or device"));
}

Result<void> check_size_limit(std::uint64_t size) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return {};
  return system_error(fmt::format("grow the file to {}", format_bytes(size)), EFBIG);
}

Result<void> check_free_space(const File& file, std::uint64_t size) {
  struct statvfs disk{};
  if (::fstatvfs(file.get(), &disk) != 0 || disk.f_blocks == 0) return {};  // It does not say.
  const std::uint64_t free = std::uint64_t{disk.f_bfree} * disk.f_frsize;
  if (size <= free) return {};
  return system_error(fmt::format("write {} with {} free", format_bytes(size), format_bytes(free)),
                      ENOSPC);
}

struct Target {
  std::string path;
  std::optional<mode_t> permissions;  // Of the file that is there now.
};

Result<Target> resolve_target(const std::string& path) {
  BATON_TRY(check_path(path));
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return Target{path, std::nullopt};
    return system_error("create the file", errno);
  }
  BATON_TRY(check_regular(status.st_mode));
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(path.c_str(), resolved.data()) == nullptr) {
    return system_error("resolve the path", errno);
  }
  return Target{resolved.data(), status.st_mode & ACCESSPERMS};
}

/// What the names of all drafts for `name` begin with.
std::string hidden_prefix(const std::string& name) {
  return fmt::format(".baton-{:016x}-", wire_id(name));
}

Result<std::string> new_hidden_name(const std::string& name) {
  std::uint64_t random = 0;
  if (TEMP_FAILURE_RETRY(::getrandom(&random, sizeof random, 0)) < 0) {
    return system_error("name a temporary file", errno);
  }
  return fmt::format("{}{:016x}.tmp", hidden_prefix(name), random);
}

/// A draft is locked before anything is written to it, so one that has bytes and no lock was left
/// by a process that died.
void remove_dead_drafts(const std::string& directory, const std::string& name) {
  const std::string prefix = hidden_prefix(name);
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(directory, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    if (!entry->path().filename().native().starts_with(prefix)) continue;
    const File draft(::open(entry->path().c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (draft && draft.size().unwrap_or(0) != 0 && ::flock(draft.get(), LOCK_EX | LOCK_NB) == 0) {
      ::unlink(entry->path().c_str());
    }
  }
}

std::string proc_path(const File& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Result<File> File::open_to_read(const std::string& path) {
  BATON_TRY(check_path(path));
  File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return system_error("open the file", errno);
  BATON_TRY(check_regular(status.st_mode));
  return file;
}

Result<std::uint64_t> File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) return system_error("find the file's size", errno);
  return static_cast<std::uint64_t>(status.st_size);
}

Result<void> File::read_at(std::uint64_t position, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count =
        ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_error("read the file", errno);
    if (count == 0) {
      return Error(
          ErrorKind::malformed,
          fmt::format("the file shrank while it was being read: {} bytes are missing", out.size()));
    }
    position += count;
    out = out.subspan(count);
  }
  return {};
}

Result<void> File::write_at(std::uint64_t position, std::span<const std::byte> bytes) const {
  BATON_TRY(check_size_limit(position + bytes.size()));
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return system_error("write the file", count == 0 ? ENOSPC : errno);
    position += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

PendingFile::PendingFile(File directory, std::string name)
    : directory_(std::move(directory)), name_(std::move(name)), creator_(::getpid()) {}

PendingFile::~PendingFile() {
  if (directory_ && !hidden_name_.empty() && creator_ == ::getpid()) {
    ::unlinkat(directory_.get(), hidden_name_.c_str(), 0);
  }
}

Result<PendingFile> PendingFile::create(const std::string& path, std::uint64_t size, Draft draft) {
  const Target target = BATON_TRY(resolve_target(path));
  BATON_TRY(check_size_limit(size));

  const std::size_t slash = target.path.rfind('/');
  const std::size_t name_start = slash == std::string::npos ? 0 : slash + 1;
  const std::string parent = target.path.substr(0, name_start) + '.';
  File directory(::open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return system_error("open the file's directory", errno);

  PendingFile pending(std::move(directory), target.path.substr(name_start));
  BATON_TRY(pending.open_draft(draft));
  if (!pending.hidden_name_.empty()) remove_dead_drafts(parent, pending.name_);
  BATON_TRY(check_free_space(pending.file_, size));
  // A file system without permissions refuses this, and then there are none to keep.
  if (target.permissions) ::fchmod(pending.file_.get(), *target.permissions);
  return pending;
}

Result<void> PendingFile::open_draft(Draft draft) {
  if (draft == Draft::unnamed) {
    file_ = File(::openat(directory_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode));
    // Without privileges, /proc is the only way to give it a name later.
    if (file_ && ::access(proc_path(file_).c_str(), F_OK) == 0) return {};
  }
  std::string name = BATON_TRY(new_hidden_name(name_));
  File file(::openat(directory_.get(), name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                     kNewFileMode));
  if (!file) return system_error("create the file", errno);
  ::flock(file.get(), LOCK_EX | LOCK_NB);  // Where there are no locks, no draft counts as dead.
  file_ = std::move(file);
  hidden_name_ = std::move(name);
  return {};
}

int PendingFile::link_as(const std::string& name) const {
  const std::string source = proc_path(file_);
  const int result =
      ::linkat(AT_FDCWD, source.c_str(), directory_.get(), name.c_str(), AT_SYMLINK_FOLLOW);
  return result == 0 ? 0 : errno;
}

Result<void> PendingFile::flush() {
  if (TEMP_FAILURE_RETRY(::fsync(file_.get())) != 0) return system_error("flush the file", errno);
  return {};
}

Result<void> PendingFile::publish() {
  BATON_TRY(flush());

  if (hidden_name_.empty()) {
    int code = link_as(name_);
    if (code == EEXIST) {  // Only `rename` replaces a file, and it needs a name to start from.
      std::string name = BATON_TRY(new_hidden_name(name_));
      code = link_as(name);
      if (code == 0) hidden_name_ = std::move(name);
    }
    if (code != 0) return system_error("name the file", code);
  }
  if (!hidden_name_.empty()) {
    if (::renameat(directory_.get(), hidden_name_.c_str(), directory_.get(), name_.c_str()) != 0) {
      return system_error("name the file", errno);
    }
    hidden_name_.clear();
  }

  // The file is in place whether or not its new name can be flushed too.
  const File listing(::openat(directory_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (listing) ::fsync(listing.get());
  return {};
}

}  // namespace baton::detail
