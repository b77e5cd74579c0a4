#include "transport/src/os/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>
#include <string>

#include "transport/src/os/cgroup.hpp"

namespace baton::detail {
namespace {

constexpr auto kUnlimited = std::numeric_limits<std::uint64_t>::max();

constexpr int kCopyOnWrite = MAP_PRIVATE | MAP_NORESERVE;

Result<std::byte*> map_at(void* address, std::uint64_t size, int flags, const Fd& memory,
                          std::uint64_t offset) {
  void* data = ::mmap(address, size, PROT_READ | PROT_WRITE, flags, memory.get(),
                      static_cast<off_t>(offset));
  if (data == MAP_FAILED) {
    return system_error(fmt::format("map {} of shared memory", format_bytes(size)), errno);
  }
  // A core dump would otherwise fill in every page that was never touched.
  ::madvise(data, size, MADV_DONTDUMP);
  return static_cast<std::byte*>(data);
}

/// Before Linux 6.11 the page map shows a huge page of a file as if it were a private copy.
bool tells_huge_pages_from_copies() {
  utsname system{};
  return ::uname(&system) == 0 && ::strverscmp(&system.release[0], "6.11") >= 0;
}

/// Reserves `size` bytes of addresses, as far from a huge page's boundary as `offset` is. Null if
/// there are none to spare.
std::byte* reserve_in_step(std::uint64_t size, std::uint64_t offset) {
  void* const wide = ::mmap(nullptr, size + kHugePageBytes, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (wide == MAP_FAILED) return nullptr;
  const std::uint64_t skipped = (offset - reinterpret_cast<std::uintptr_t>(wide)) % kHugePageBytes;
  std::byte* const start = static_cast<std::byte*>(wide) + skipped;
  if (skipped != 0) ::munmap(wide, skipped);
  ::munmap(start + page_ceil(size), kHugePageBytes - skipped);
  return start;
}

}  // namespace

std::uint64_t page_size() noexcept {
  static const auto kSize = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  return kSize;
}

std::uint64_t file_size_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return limit.rlim_cur;
}

std::uint64_t memory_limit() {
  auto limit = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_size();
  for (const auto& folder : cgroup_folders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (std::uint64_t bytes = 0; std::ifstream(folder + file) >> bytes) {
        limit = std::min(limit, bytes);
      }
    }
  }
  return limit;
}

Result<Fd> create_shared_memory(const char* name, std::uint64_t size) {
  if (const auto limit = file_size_limit(); size > limit) {
    return Error(
        ErrorKind::exhausted,
        fmt::format("{} needs {} of shared memory, but the file size limit is {}: raise it "
                    "with `ulimit -f`",
                    name, format_bytes(size), format_bytes(limit)));
  }
  auto memory = BATON_TRY(Fd::open("create shared memory", [&] {
    return ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  }));
  if (::ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      ::fchmod(memory.get(), S_IRUSR | S_IWUSR) != 0) {
    return system_error(fmt::format("set up {} of shared memory", format_bytes(size)), errno);
  }
  return memory;
}

Result<std::uint64_t> sealed_size(const Fd& memory) {
  const int seals = ::fcntl(memory.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0 || ::fstat(memory.get(), &status) != 0) {
    return Error(ErrorKind::malformed, "a descriptor is not sealed, writable shared memory");
  }
  return static_cast<std::uint64_t>(status.st_size);
}

std::uint64_t resident_size(const Fd& memory) {
  struct stat status{};
  if (::fstat(memory.get(), &status) != 0) return 0;
  return static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
}

bool punch_hole(const Fd& memory, std::uint64_t offset, std::uint64_t size) noexcept {
  return ::fallocate(memory.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     static_cast<off_t>(offset), static_cast<off_t>(size)) == 0;
}

void commit_huge_page(const Fd& memory, std::uint64_t offset, std::byte* address) noexcept {
  constexpr int kCollapse = 25;  // `MADV_COLLAPSE`, which glibc names only from 2.37 on.
  const auto commit = [&](std::uint64_t size) {
    return ::fallocate(memory.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                       static_cast<off_t>(size)) == 0;
  };
  // The kernel collapses no range without a page. It does so whatever `shmem_enabled` says, short
  // of "deny".
  if (commit(page_size()) && ::madvise(address, kHugePageBytes, kCollapse) != 0) {
    commit(kHugePageBytes);
  }
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

Result<Mapping> Mapping::map(const Fd& memory, std::uint64_t size, std::uint64_t offset,
                             Writes writes) {
  const int flags = writes == Writes::to_file ? MAP_SHARED : kCopyOnWrite;
  Mapping mapping;
  mapping.size_ = size;
  if (size >= kHugePageBytes && (writes == Writes::to_file || tells_huge_pages_from_copies())) {
    mapping.data_ = reserve_in_step(size, offset);
  }
  const int fixed = mapping.data_ != nullptr ? MAP_FIXED : 0;
  mapping.data_ = BATON_TRY(map_at(mapping.data_, size, flags | fixed, memory, offset));
  return mapping;
}

Result<void> Mapping::copy_on_write(std::span<std::byte> pages, const Fd& memory,
                                    std::uint64_t offset) {
  BATON_TRY(map_at(pages.data(), pages.size(), kCopyOnWrite | MAP_FIXED, memory, offset));
  return {};
}

}  // namespace baton::detail
