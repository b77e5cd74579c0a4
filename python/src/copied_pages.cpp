#include "python/src/copied_pages.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/fd.hpp"

namespace baton::python {
namespace {

// Of an entry in the page map, as the kernel's admin-guide/mm/pagemap describes it.
constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kSwapped = std::uint64_t{1} << 62;
constexpr std::uint64_t kOfFile = std::uint64_t{1} << 61;

/// This process's page map, or -1. A forked child opens its own.
int page_map() {
  static std::atomic<const detail::Fd*> known{nullptr};  // Never deleted: others may be reading.
  const detail::Fd* before = known;
  if (before != nullptr && before->get() >= 0) return before->get();
  auto opened = detail::Fd::open("read the page map",
                                 [] { return ::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); });
  if (opened.is_err()) return -1;
  auto made = std::make_unique<detail::Fd>(*std::move(opened));
  return known.compare_exchange_strong(before, made.get()) ? made.release()->get() : before->get();
}

}  // namespace

long FaultCount::current() noexcept {
  rusage usage{};
  return ::getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_minflt + usage.ru_majflt : 0;
}

CopiedPages find_copied_pages(std::span<const std::byte> bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::uint64_t end = detail::page_ceil(start + bytes.size()) / detail::page_size();
  const int map = page_map();
  std::array<std::uint64_t, 2048> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (std::uint64_t page = start / detail::page_size(); page < end; page += buffer.size()) {
    const auto entries = std::span(buffer).first(std::min(buffer.size(), end - page));
    const auto read = ::pread(map, entries.data(), entries.size_bytes(),
                              static_cast<off_t>(page * sizeof(std::uint64_t)));
    const auto is_copy = [](std::uint64_t entry) {
      return (entry & (kPresent | kSwapped)) != 0 && (entry & kOfFile) == 0;
    };
    if (read != std::ssize(std::as_bytes(entries))) return CopiedPages::unknown;
    if (std::ranges::any_of(entries, is_copy)) return CopiedPages::some;
  }
  return CopiedPages::none;
}

}  // namespace baton::python
