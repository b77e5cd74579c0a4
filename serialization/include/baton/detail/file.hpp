#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "baton/result.hpp"

// The files beneath checkpoints and saved replays. Errors leave the path for the caller to add.
namespace baton::detail {

/// The most host memory that reading or writing a tensor takes, if it is strided or on a GPU.
inline constexpr std::uint64_t kStagingBytes = 4 << 20;

/// An open file or directory.
class File {
 public:
  File() = default;
  /// Takes what `open` returned, so it may be negative.
  explicit File(int descriptor) noexcept : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// Fails, without waiting, on anything but a regular file.
  static Result<File> open_to_read(const std::string& path);

  [[nodiscard]] int get() const noexcept { return descriptor_; }
  explicit operator bool() const noexcept { return descriptor_ >= 0; }

  [[nodiscard]] Result<std::uint64_t> size() const;

  /// Fills `out`, which was within the file when its size was taken.
  [[nodiscard]] Result<void> read_at(std::uint64_t position, std::span<std::byte> out) const;

  /// Fails rather than pass `RLIMIT_FSIZE`, which would raise SIGXFSZ.
  [[nodiscard]] Result<void> write_at(std::uint64_t position,
                                      std::span<const std::byte> bytes) const;

 private:
  int descriptor_ = -1;
};

/// A file that appears at its path whole, or not at all.
class PendingFile {
 public:
  enum class Draft : std::uint8_t {
    unnamed,  ///< The kernel frees it if the process dies. Where that cannot be, it is `hidden`.
    hidden,   ///< It has a name beside the path. If the process dies, the next draft removes it.
  };

  /// Fails at once if `size` bytes cannot fit. A symbolic link at `path` is followed, and a file
  /// that is there passes on its permissions.
  static Result<PendingFile> create(const std::string& path, std::uint64_t size,
                                    Draft draft = Draft::unnamed);

  PendingFile(PendingFile&&) noexcept = default;
  PendingFile& operator=(PendingFile&&) = delete;
  ~PendingFile();

  [[nodiscard]] const File& file() const noexcept { return file_; }

  /// Waits until the disk has all that has been written.
  Result<void> flush();

  /// Flushes the file, and then replaces whatever is at the path in one step.
  Result<void> publish();

 private:
  PendingFile(File directory, std::string name);

  Result<void> open_draft(Draft draft);
  /// Gives an unnamed draft a name. Returns 0 or the `errno`.
  [[nodiscard]] int link_as(const std::string& name) const;

  File directory_;
  File file_;
  std::string name_;
  std::string hidden_name_;
  pid_t creator_;  // A forked child must not remove its parent's draft.
};

}  // namespace baton::detail
