#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "baton/detail/fd.hpp"
#include "baton/result.hpp"

namespace baton::detail {

inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::uint64_t kHugePageBytes = std::uint64_t{2} << 20;

/// The system's page size, and `bytes` rounded down or up to whole pages.
std::uint64_t page_size() noexcept;
inline std::uint64_t page_floor(std::uint64_t bytes) noexcept { return bytes & ~(page_size() - 1); }
inline std::uint64_t page_ceil(std::uint64_t bytes) noexcept {
  return page_floor(bytes + page_size() - 1);
}

/// The largest file that this process may create. Past it the kernel kills rather than fails.
std::uint64_t file_size_limit();

/// The memory that this process may use: the machine's, or its cgroup's limit if that is lower.
std::uint64_t memory_limit();

/// An anonymous file of `size` zero bytes, which takes memory only where it is touched. Nobody can
/// resize it, so no access to a mapping of it can fault.
Result<Fd> create_shared_memory(const char* name, std::uint64_t size);

/// The size of a peer's shared memory. `malformed` unless it is sealed against shrinking.
Result<std::uint64_t> sealed_size(const Fd& memory);

/// How much of it takes memory.
std::uint64_t resident_size(const Fd& memory);

/// Gives the memory of `size` bytes at `offset` back to the system. They read as zeros afterwards.
bool punch_hole(const Fd& memory, std::uint64_t offset, std::uint64_t size) noexcept;

/// Gives memory to the `kHugePageBytes` at `offset`, which are mapped at `address`: one huge page
/// if the kernel can (Linux 6.1), and otherwise small ones. What they hold stays, and others may be
/// writing to them.
void commit_huge_page(const Fd& memory, std::uint64_t offset, std::byte* address) noexcept;

/// Part of a shared memory file, mapped for reading and writing. It needs no descriptor. A large
/// one lies where a single fault can map a huge page of the file.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  /// Where writes go. Pages follow the file until they are written.
  enum class Writes : std::uint8_t { to_file, to_copy };

  static Result<Mapping> map(const Fd& memory, std::uint64_t size, std::uint64_t offset = 0,
                             Writes writes = Writes::to_file);
  /// Has writes to whole pages of a mapping, which are at `offset` in `memory`, go to a copy.
  static Result<void> copy_on_write(std::span<std::byte> pages, const Fd& memory,
                                    std::uint64_t offset);

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// The `T` at `offset`, for a type that is valid when all zero.
  template <class T>
  [[nodiscard]] T& at(std::uint64_t offset) const noexcept {
    return *reinterpret_cast<T*>(data_ + offset);
  }

 private:
  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
};

}  // namespace baton::detail
